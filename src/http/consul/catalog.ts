import { AnswerCaches } from '../../node/answer-cache.js';
import { doubtOf, known, lookUp } from '../../node/lookup.js';
import { notCurrent, type Doubt } from '../../node/certainty.js';
import { callerAt, worksFor, type Caller } from '../../node/reach.js';
import type { RunningNode } from '../../node/running-node.js';
import type { ServiceQuery } from '../../model/types.js';
import type { Holding } from '../../registry/holding.js';
import { LeylineError } from '../../util/errors.js';
import { Lane } from '../../util/lane.js';
import { inSlices } from '../../util/slices.js';
import { fold } from '../../util/text.js';
import { untilGone, type Exchange } from '../exchange.js';
import { EVERYTHING, Indexes } from './indexes.js';
import { readRequest, type ConsulRequest } from './request.js';
import { nodeOf, type ConsulNode, type Instance } from './shapes.js';

/** Prometheus keeps one for each service. */
const MOST_BLOCKED = 2048;

/** Made at a node's first Consul request, so that a node that gets none pays nothing. */
const indexesByNode = new WeakMap<RunningNode, Indexes>();
const caches = new AnswerCaches();
let blocked = 0;
/** One change can wake every client, and each would hold its list while it waited for the rest. */
const wholeCatalog = new Lane(2);

function indexesOf(node: RunningNode): Indexes {
  return indexesByNode.getOrInsertComputed(node, () => new Indexes(node.home.registry));
}

async function block({ response, backend }: Exchange, indexes: Indexes, name: string, wait: number): Promise<void> {
  if (blocked >= MOST_BLOCKED)
    throw new LeylineError('refused', `this node already has ${MOST_BLOCKED} blocked queries`);
  blocked++;
  await indexes.rise(name, wait, untilGone(response, backend.stopping));
  blocked--;
}

/** What one request may see of a node's services, once any blocking is over. */
export class Catalog {
  readonly #caller: Caller;
  readonly #revision: number;
  /** A provider's instances of a service come together. */
  #last?: { holding: Holding; node: ConsulNode };
  /** The services that the answer is made from, whose expiry would outdate it. */
  #found: { expiresAt: number }[] = [];

  private constructor(
    private readonly exchange: Exchange,
    private readonly node: RunningNode,
    private readonly request: ConsulRequest,
    private readonly name: string,
  ) {
    this.#caller = callerAt(exchange.request.socket.remoteAddress);
    this.#revision = node.home.registry.revision;
    // Read before the content, so that a change in between wakes the client again.
    const { response } = exchange;
    response.setHeader('X-Consul-Index', String(indexesOf(node).of(name)));
    response.setHeader('X-Consul-LastContact', '0');
    response.setHeader('X-Consul-KnownLeader', String(node.certainty === 'current'));
  }

  /** @param service the one that the request is about, if any. */
  static async open(exchange: Exchange, service = EVERYTHING): Promise<Catalog> {
    const { backend, search } = exchange;
    const request = readRequest(search);
    const name = fold(service);
    const indexes = indexesOf(await backend.node());
    if (request.index >= indexes.of(name)) await block(exchange, indexes, name, request.wait);
    // A reload may have put another node in its place meanwhile.
    return new Catalog(exchange, await backend.node(), request, name);
  }

  /** The body that `keep` was given for the same route and parameters, if nothing has changed since. */
  kept(route: string): Buffer | undefined {
    return caches.of(this.node)?.get(this.#keyOf(route));
  }

  keep(route: string, body: Buffer): void {
    if (this.exchange.response.hasHeader('leyline-stale')) return;
    caches.of(this.node)?.set(this.#keyOf(route), body, body.length, this.#found, this.#revision);
  }

  /** The healthy ones first. Throws where the node cannot know that there are none of those. */
  instances(provider?: string): Promise<Instance[]> {
    if (this.name !== EVERYTHING) return this.#gather({ name: this.name, exact: true });
    const signal = untilGone(this.exchange.response);
    return wholeCatalog.run(() => this.#gather({ provider }, signal), signal);
  }

  /** The providers that are running, or were when last heard, and those that have services without a node. */
  async providers(): Promise<Holding[]> {
    const { node, exchange } = this;
    await node.startup.briefWait();
    const doubt = doubtOf(node);
    if (doubt === 'starting') throw notCurrent(doubt);
    this.#mark(doubt);
    return [...node.home.registry.holdings.values()].filter(
      (holding) =>
        holding.standing.trusted &&
        (holding.presence?.running || holding.services.size > 0) &&
        (exchange.accept?.({ holding }) ?? true),
    );
  }

  /** For a provider that was not found. Throws where the node cannot know that it is not there. */
  confirmNone(): void {
    known({ found: [], doubt: doubtOf(this.node) });
  }

  /** As for its services: a provider that is restarting, or that this node is cut off from, is not known to be down. */
  isUp(holding: Holding): boolean {
    const { restarts, clock } = this.node.home.registry;
    const isAway = holding.presence?.running && !holding.reachable;
    return !isAway || restarts.isAwaited(holding, clock.now()) || this.node.certainty !== 'current';
  }

  nodeOf(holding: Holding): ConsulNode {
    if (this.#last?.holding !== holding) this.#last = { holding, node: nodeOf(holding, this.node.home.trust) };
    return this.#last.node;
  }

  async #gather(query: ServiceQuery, signal?: AbortSignal): Promise<Instance[]> {
    const { node, name, request } = this;
    const answer = await lookUp(node, query, { accept: (held) => this.#shows(held), signal });
    this.#found = known(answer, { whole: name === EVERYTHING });
    this.#mark(answer.doubt);
    const instances: Instance[] = [...answer.found];
    if (request.passing) return instances;
    const { withheld } = node.home.registry;
    const others = name === EVERYTHING ? await withheld.find(query, signal) : withheld.named(name);
    await inSlices(others, (each) => this.#shows(each) && instances.push(each));
    return instances;
  }

  #keyOf(route: string): string {
    const { tags, passing } = this.request;
    return JSON.stringify([route, this.name, tags, passing, this.#caller, !this.exchange.accept]);
  }

  #shows(instance: Instance): boolean {
    if (this.exchange.accept?.(instance) === false || !worksFor(instance, this.#caller)) return false;
    const tags = this.request.tags.length > 0 ? new Set(instance.tags.map(fold)) : undefined;
    return this.request.tags.every((tag) => tags?.has(tag));
  }

  #mark(doubt: Doubt | undefined): void {
    if (doubt) this.exchange.response.setHeader('leyline-stale', 'true');
  }
}
