import type { Connection } from '@libp2p/interface';
import { messageOf } from '../util/errors.js';
import { SECOND } from '../util/duration.js';
import type { Log } from '../util/log.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import { shareWith } from '../sync/credential-exchange.js';
import type { Replica } from '../sync/replica.js';
import { CutShort, fitsOriginal, type Discovery } from './discovery.js';
import { FrameBudget, LOOKUP_SPACING } from './frame-budget.js';
import { keyOf } from './framing.js';

const POLL_EVERY = 30 * SECOND;
const DEADLINE = 2 * SECOND;
const MOST_WAITING = 1000;

interface Peer {
  connection: Connection;
  budget: FrameBudget;
  polledAt: number;
  /** IDs of own services to advertise when the budget allows. */
  waiting: Set<string>;
  /** Whether all that it holds fitted in its answer to the last poll. Asking it for all then serves every lookup. */
  isSmall: boolean;
  /** Why it last failed to answer. Lookups do not wait for it again until it has answered a poll. */
  failure?: string;
  /** The latest query, as JSON, and why its answer fell short, if it did. */
  latest?: { query: string; at: number; shortfall: Promise<string | undefined> };
}

/** A peer whose answer to a lookup is missing, or may lack some matches. */
export interface Shortfall {
  kind: 'cut-short';
  address: string;
  reason: string;
}

const EVERYTHING = JSON.stringify({});

/** Keeps up with peers that speak only the discovery protocol, by asking them and advertising to them. */
export class DiscoveryPeers {
  readonly #peers = new Map<string, Peer>();

  constructor(
    private readonly replica: Replica,
    private readonly discovery: Discovery,
    private readonly log: Log,
  ) {
    replica.registry.on('stored', (holding, { slot }) => {
      if (holding.key !== replica.registry.trust.self || !holding.services.has(slot)) return;
      for (const { waiting } of this.#peers.values()) if (waiting.size < MOST_WAITING) waiting.add(slot);
    });
  }

  get keys(): string[] {
    return [...this.#peers.keys()].filter((key) => this.has(key));
  }

  /** What is known to be missing from what is held of these peers, for a lookup that does not ask them. */
  get shortfalls(): Shortfall[] {
    if (this.#peers.size === 0) return [];
    return [...this.#peers.values()].flatMap((peer) => {
      const reason = peer.failure ?? (peer.isSmall ? undefined : 'it has not listed all that it has');
      return peer.connection.status === 'open' ? this.#shortfallOf(peer, reason) : [];
    });
  }

  has(key: string): boolean {
    return this.#peers.get(key)?.connection.status === 'open';
  }

  async add(connection: Connection): Promise<void> {
    const key = keyOf(connection);
    if (this.has(key)) return;
    const { registry, role } = this.replica;
    const advertises = role === 'serve' || role === 'deliver';
    const own = advertises ? registry.find({ provider: registry.trust.self, limit: MOST_WAITING }) : [];
    const peer = {
      connection,
      budget: this.#peers.get(key)?.budget ?? new FrameBudget(),
      polledAt: 0,
      waiting: new Set(own.map(({ id }) => id)),
      isSmall: false,
    };
    this.#peers.set(key, peer);
    this.log('info', 'peer connected', { key, protocol: 'discovery' });
    if (role !== 'deliver') await this.#poll(peer);
  }

  /** For a peer that was slow to show that it speaks more. */
  delete(connection: Connection): void {
    if (this.#peers.get(keyOf(connection))?.connection === connection) this.#peers.delete(keyOf(connection));
  }

  tick(): void {
    const now = performance.now();
    for (const [key, peer] of this.#peers) {
      if (peer.connection.status !== 'open') {
        // Its count of our frames outlasts the connection, so ours must too.
        if (!this.replica.registry.trust.trusts(key) || peer.budget.isRested) this.#peers.delete(key);
      } else if (this.replica.role === 'deliver') continue;
      else if (now - peer.polledAt > POLL_EVERY) void this.#poll(peer);
      else if (this.replica.role === 'serve') void this.#advertise(peer);
    }
  }

  /** Undefined when there is nobody to ask, so that the usual lookup waits for nothing. */
  lookUp(query: ServiceQuery): Promise<Shortfall[]> | undefined {
    if (this.#peers.size === 0) return undefined;
    const invited = [...this.#peers.values()].filter(
      ({ connection }) =>
        connection.status === 'open' && (connection.direction === 'outbound' || !this.discovery.isStranger(connection)),
    );
    const shortfalls = invited.map(async (peer) =>
      this.#shortfallOf(peer, peer.failure ?? (await this.#lookUpAt(peer, query))),
    );
    return Promise.all(shortfalls).then((each) => each.flat());
  }

  /** Sends what is waiting, and resolves to the keys of the peers that took all of it. */
  async flush(): Promise<string[]> {
    const sent = await Promise.all(
      [...this.#peers].map(async ([key, peer]) => ((await this.#advertise(peer)) ? [key] : [])),
    );
    return sent.flat();
  }

  /** A stranger must not be able to put every empty answer in doubt. */
  #shortfallOf({ connection }: Peer, reason: string | undefined): Shortfall[] {
    if (!reason || this.discovery.isStranger(connection)) return [];
    return [{ kind: 'cut-short', address: connection.remoteAddr.toString(), reason }];
  }

  async #poll(peer: Peer): Promise<void> {
    peer.polledAt = performance.now();
    if (peer.budget.spend('poll')) await this.#query(peer, {});
  }

  /** Resolves to why the answer falls short, if it does. Past the budget, one from a moment ago will do. */
  async #lookUpAt(peer: Peer, wanted: ServiceQuery): Promise<string | undefined> {
    const query = peer.isSmall ? {} : wanted;
    if (peer.budget.spend('lookup')) return this.#query(peer, query);
    const { latest } = peer;
    const isRecent = latest?.query === JSON.stringify(query) && performance.now() - latest.at <= LOOKUP_SPACING;
    return isRecent ? latest.shortfall : 'it cannot be asked again so soon';
  }

  #query(peer: Peer, query: ServiceQuery): Promise<string | undefined> {
    const asked = JSON.stringify(query);
    const shortfall = this.#attempt(peer, (signal) => this.discovery.query(peer.connection, query, signal)).then(
      (error) => {
        if (asked === EVERYTHING) peer.isSmall = !error;
        peer.failure = error && !(error instanceof CutShort) ? error.message : undefined;
        return error?.message;
      },
    );
    peer.latest = { query: asked, at: performance.now(), shortfall };
    return shortfall;
  }

  async #advertise(peer: Peer): Promise<boolean> {
    if (peer.waiting.size === 0 || peer.connection.status !== 'open') return false;
    const { registry, share, publisher } = this.replica;
    if (publisher.isStandingBy) return false;
    const own = registry.holding(registry.trust.self);
    const key = keyOf(peer.connection);
    if (!registry.mayShare(own, shareWith(registry.trust, share, key), registry.trust.trusts(key))) return false;
    const services: Held[] = [];
    let complete = true;
    for (const id of peer.waiting) {
      const held = own.services.get(id);
      const fits = held && fitsOriginal(held.bytes);
      if (fits && !peer.budget.spend('advertisement')) break;
      peer.waiting.delete(id);
      if (fits) services.push(held);
      else if (held) complete = false;
    }
    const bytes = services.map((held) => held.bytes);
    const sent =
      bytes.length > 0 &&
      !(await this.#attempt(peer, (signal) => this.discovery.advertise(peer.connection, bytes, signal)));
    return sent && complete && peer.waiting.size === 0;
  }

  /** Resolves to what went wrong, if anything did. */
  async #attempt({ connection }: Peer, send: (signal: AbortSignal) => Promise<void>): Promise<Error | undefined> {
    try {
      await send(AbortSignal.timeout(DEADLINE));
      return undefined;
    } catch (error) {
      if (error instanceof CutShort) return error;
      this.log('warn', 'peer did not answer', { key: keyOf(connection), error: messageOf(error) });
      return new Error(messageOf(error));
    }
  }
}
