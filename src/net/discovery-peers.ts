import type { Connection } from '@libp2p/interface';
import { messageOf } from '../util/errors.js';
import { MINUTE, SECOND } from '../util/duration.js';
import type { Log } from '../util/log.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import { shareWith } from '../sync/credential-exchange.js';
import type { Replica } from '../sync/replica.js';
import { fitsOriginal, type Discovery } from './discovery.js';
import { keyOf } from './framing.js';

/** The original hangs up on more than 30 frames in any minute. Lookups and advertisements each leave the polls room. */
const FRAME_BUDGET = { poll: 29, lookup: 26, advertisement: 20 };
const BUDGET_WINDOW = MINUTE + SECOND;
const POLL_EVERY = 30 * SECOND;
const DEADLINE = 2 * SECOND;
const MOST_WAITING = 1000;

interface Peer {
  connection: Connection;
  sentAt: number[];
  polledAt: number;
  /** IDs of own services to advertise when the budget allows. */
  waiting: Set<string>;
  /** Lookups stop waiting for a peer that has failed to answer, until it answers a poll. */
  answers: boolean;
}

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
      sentAt: this.#peers.get(key)?.sentAt ?? [],
      polledAt: 0,
      waiting: new Set(own.map(({ id }) => id)),
      answers: true,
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
        if (!this.replica.registry.trust.trusts(key) || now - (peer.sentAt.at(-1) ?? 0) > BUDGET_WINDOW)
          this.#peers.delete(key);
      } else if (this.replica.role === 'deliver') continue;
      else if (now - peer.polledAt > POLL_EVERY) void this.#poll(peer);
      else if (this.replica.role === 'serve') void this.#advertise(peer);
    }
  }

  /** Undefined when there is nobody to ask, so that the usual lookup waits for nothing. */
  lookUp(query: ServiceQuery): Promise<unknown> | undefined {
    if (this.#peers.size === 0) return undefined;
    const invited = [...this.#peers].filter(
      ([key, { connection, answers }]) =>
        answers && (connection.direction === 'outbound' || this.replica.registry.trust.trusts(key)),
    );
    return Promise.all(invited.map(([, peer]) => this.#query(peer, query, FRAME_BUDGET.lookup)));
  }

  /** Sends what is waiting, and resolves to the keys of the peers that took all of it. */
  async flush(): Promise<string[]> {
    const sent = await Promise.all(
      [...this.#peers].map(async ([key, peer]) => ((await this.#advertise(peer)) ? [key] : [])),
    );
    return sent.flat();
  }

  #poll(peer: Peer): Promise<void> {
    peer.polledAt = performance.now();
    return this.#query(peer, {}, FRAME_BUDGET.poll);
  }

  async #query(peer: Peer, query: ServiceQuery, budget: number): Promise<void> {
    if (!this.#spendFrame(peer, budget)) return;
    peer.answers = await this.#attempt(peer, (signal) => this.discovery.query(peer.connection, query, signal));
  }

  async #advertise(peer: Peer): Promise<boolean> {
    if (peer.waiting.size === 0) return false;
    const { registry, share } = this.replica;
    const own = registry.holding(registry.trust.self);
    const key = keyOf(peer.connection);
    if (!registry.mayShare(own, shareWith(registry.trust, share, key), registry.trust.trusts(key))) return false;
    const services: Held[] = [];
    let complete = true;
    for (const id of peer.waiting) {
      const held = own.services.get(id);
      const fits = held && fitsOriginal(held.bytes);
      if (fits && !this.#spendFrame(peer, FRAME_BUDGET.advertisement)) break;
      peer.waiting.delete(id);
      if (fits) services.push(held);
      else if (held) complete = false;
    }
    const bytes = services.map((held) => held.bytes);
    const sent =
      bytes.length > 0 &&
      (await this.#attempt(peer, (signal) => this.discovery.advertise(peer.connection, bytes, signal)));
    return sent && complete && peer.waiting.size === 0;
  }

  #spendFrame(peer: Peer, budget: number): boolean {
    const now = performance.now();
    peer.sentAt = peer.sentAt.filter((time) => now - time < BUDGET_WINDOW);
    if (peer.connection.status !== 'open' || peer.sentAt.length >= budget) return false;
    peer.sentAt.push(now);
    return true;
  }

  async #attempt({ connection }: Peer, send: (signal: AbortSignal) => Promise<void>): Promise<boolean> {
    try {
      await send(AbortSignal.timeout(DEADLINE));
      return true;
    } catch (error) {
      this.log('warn', 'peer did not answer', { key: keyOf(connection), error: messageOf(error) });
      return false;
    }
  }
}
