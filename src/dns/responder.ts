import { AnswerCaches } from '../node/answer-cache.js';
import { knownGaps, knowsLabel, lookUpLabel } from '../node/lookup.js';
import { callerAt, endpointFor } from '../node/reach.js';
import type { RunningNode } from '../node/running-node.js';
import { filterFor, type Backend } from '../operations/backend.js';
import type { Held } from '../registry/holding.js';
import { outwardAddresses } from '../system/this-host.js';
import { isHostOnly } from '../util/address.js';
import { SECOND } from '../util/duration.js';
import { paced } from '../util/slices.js';
import { within } from '../util/until.js';
import type { Question } from 'dns-packet';
import { Aliases } from './aliases.js';
import { readQuery, writeReply, type Prepared, type Transport } from './message.js';
import { NOT_KNOWN, TTL_SECONDS, resolve, type ZoneSource } from './zone.js';

/** Queries that wait for the node, a name server or their turn. More are dropped, and their clients ask again. */
const MOST_WAITING = 1024;
/** How long a query waits for a node that is starting again, as after a reload. */
const NODE_WAIT = SECOND;
/** About what a prepared record takes in memory. */
const ENTRY_BYTES = 256;

/** From a query's bytes to its reply's, for one client. Answers are kept ready until the registry changes. */
export class Responder {
  readonly #aliases = new Aliases();
  readonly #caches = new AnswerCaches<Prepared>((node) => knownGaps(node).length === 0);
  #waiting = 0;

  /** @param boundHost the address that the server listens on. */
  constructor(
    private readonly backend: Backend,
    private readonly boundHost: string,
  ) {}

  /** Undefined for bytes that get no reply. */
  async reply(bytes: Buffer, transport: Transport, client: string): Promise<Buffer | undefined> {
    const query = readQuery(bytes);
    if (!query) return undefined;
    const { question, rcode } = query;
    if (!question) return writeReply(query, { rcode, answers: [] }, transport);
    const view = `${callerAt(client)} ${filterFor(client) === undefined}`;
    const key = `${view} ${question.class} ${question.type} ${question.name.toLowerCase()}`;
    const kept = this.#caches.of(this.backend.ready)?.get(key);
    if (kept) return writeReply(query, kept, transport);
    if (this.#waiting >= MOST_WAITING) return undefined;
    this.#waiting++;
    const prepared = await this.#prepare(question, client, key).catch(() => NOT_KNOWN);
    this.#waiting--;
    return writeReply(query, prepared, transport);
  }

  async #prepare(question: Question, client: string, key: string): Promise<Prepared> {
    if (!this.backend.ready) await within(NODE_WAIT, this.backend.node());
    const node = this.backend.ready;
    if (!node) return NOT_KNOWN;
    await node.startup.briefWait(question.name.split('.'));
    return paced(async () => {
      const { revision, clock } = node.home.registry;
      const cache = this.#caches.of(node);
      // The addresses of host names change without the registry knowing.
      const used = [{ expiresAt: clock.now() + TTL_SECONDS * SECOND }];
      const prepared = await resolve(question, this.#source(node, client, used));
      if (prepared !== NOT_KNOWN)
        cache?.set(key, prepared, (prepared.answers.length + 1) * ENTRY_BYTES, used, revision);
      return prepared;
    });
  }

  /** @param used collects the services that the answer is made from. */
  #source(node: RunningNode, client: string, used: { expiresAt: number }[]): ZoneSource<Held> {
    const caller = callerAt(client);
    const [outward = this.boundHost] = outwardAddresses();
    return {
      find(label) {
        const found = lookUpLabel(node.home.registry, label, filterFor(client));
        for (const held of found) used.push(held);
        return found;
      },
      isBarredFrom: ({ holding, tags }, name) => holding.restrictionOn({ name, tags }) === 'reserved',
      endpointOf: (held) => endpointFor(held, caller),
      addressesOf: async (host) =>
        (await this.#aliases.addressesOf(host)).filter((address) => caller === 'local' || !isHostOnly(address)),
      address: ['0.0.0.0', '::'].includes(this.boundHost) ? outward : this.boundHost,
      knowsAll: (label) => knowsLabel(node, label),
    };
  }
}
