import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { queryFrom } from '../model/typed-query.js';
import type { ServiceDescriptor } from '../model/types.js';
import type { Reply } from '../operations/index.js';
import { reasonOf } from '../tunnel/errors.js';
import { UPGRADE, sessionOn } from '../tunnel/local.js';
import type { Session } from '../tunnel/session.js';
import { within } from '../util/until.js';
import { needsClient } from './lookups.js';
import type { OwnCaller } from './own-caller.js';
import { callNode, upgrade } from './socket.js';
import type { Target } from './target.js';

const RETRY_MS = 100;
/** While it makes its own connections, it looks this often for a node that has started since. */
const LOOK_FOR_NODE_MS = 1000;
const LINGER_MS = 2000;

/** A command's way to call one service: through the home's node whenever one is running, and otherwise by itself. */
export class Connector {
  #node?: Session;
  #looking?: Promise<Session | undefined>;
  #lookedAt = -Infinity;
  #own?: Promise<OwnCaller>;

  /** @param onBusy is called again and again while its own connections carry much. */
  constructor(
    private readonly target: Target,
    private readonly filters: URLSearchParams,
    private readonly onBusy: () => void,
  ) {}

  /** One instance that takes calls. Throws if there is none after `wait`. */
  async find(wait: number): Promise<ServiceDescriptor> {
    const args = { query: queryFrom(this.filters), wait };
    const reply = (await this.#nodeSession()) && (await callNode(this.target.paths, 'callable', args));
    const text = (reply as Reply<'callable'> | undefined)?.items[0] ?? (await (await this.#ownCaller()).find(wait));
    return JSON.parse(text) as ServiceDescriptor;
  }

  async open(wait: number): Promise<Duplex> {
    for (;;) {
      const node = await this.#nodeSession();
      try {
        return await (node ? node.open(String(wait)) : (await this.#ownCaller()).open(wait));
      } catch (error) {
        // A node that has gone, or one that has come, changes the answer.
        const isWorthRetrying = node ? ['lost', 'stopping'].includes(reasonOf(error)) : await this.#nodeSession();
        if (!isWorthRetrying) throw error;
      }
      await sleep(RETRY_MS);
    }
  }

  /** Lets the last bytes leave first. */
  async close(): Promise<void> {
    if (this.#node) await within(LINGER_MS, this.#node.ping());
    this.#node?.close();
    await (await this.#own?.catch(() => undefined))?.stop();
  }

  async #nodeSession(): Promise<Session | undefined> {
    if (this.#node?.isFit) return this.#node;
    if (this.#own && performance.now() - this.#lookedAt < LOOK_FOR_NODE_MS) return undefined;
    this.#looking ??= this.#lookForNode().finally(() => (this.#looking = undefined));
    return this.#looking;
  }

  async #lookForNode(): Promise<Session | undefined> {
    const { target, filters } = this;
    const path = `/v1/connect?${filters.toString()}`;
    const socket = (await needsClient(target)) ? undefined : await upgrade(target.paths, path, UPGRADE);
    if (!socket) {
      this.#lookedAt = performance.now();
      return undefined;
    }
    this.#own?.then(
      (own) => own.retire(),
      () => undefined,
    );
    this.#own = undefined;
    this.#node = sessionOn(socket);
    return this.#node;
  }

  async #ownCaller(): Promise<OwnCaller> {
    this.#own ??= import('./own-caller.js').then((module) =>
      module.OwnCaller.start(this.target, queryFrom(this.filters), this.onBusy),
    );
    try {
      return await this.#own;
    } catch (error) {
      this.#own = undefined;
      throw error;
    }
  }
}
