import type { PeerId } from '@libp2p/interface';
import { peerIdFromString } from '@libp2p/peer-id';
import { MINUTE, SECOND } from '../model/limits.js';
import { peerIdOf } from '../model/peer-id.js';
import type { Contact, Mesh } from '../sync/mesh.js';
import type { Host } from './host.js';

const LOOKUP_DEADLINE = 5 * SECOND;
const ANNOUNCE_EVERY = 10 * MINUTE;

/** Uses the DHT: it finds allowed keys that no known address reaches, and keeps this node findable. One query at a time. */
export class Finder {
  readonly #retries = new WeakMap<Contact, { count: number; at: number }>();
  #announceAt: number;
  #query?: AbortController;

  constructor(
    private readonly host: Host,
    private readonly mesh: Mesh,
    isListed: boolean,
  ) {
    this.#announceAt = isListed ? 0 : Infinity;
  }

  /** Starts the next query that is due, if none is running. */
  tick(): void {
    const now = performance.now();
    if (this.#query || this.host.routingTableSize() === 0) return;
    const contact = this.mesh.missing().find((each) => (this.#retries.get(each)?.at ?? 0) <= now);
    if (contact) {
      const count = (this.#retries.get(contact)?.count ?? 0) + 1;
      this.#retries.set(contact, { count, at: now + Math.min(MINUTE, (SECOND / 4) * 2 ** count) });
      void this.find(contact.key!, LOOKUP_DEADLINE);
    } else if (now >= this.#announceAt) {
      // Asking for our own neighbours introduces us to them, and they are who others will ask.
      this.#announceAt = now + ANNOUNCE_EVERY;
      void this.#run(LOOKUP_DEADLINE, async (signal) => {
        for await (const _ of this.host.dht.getClosestPeers(this.host.libp2p.peerId.toMultihash().bytes, { signal }));
      });
    }
  }

  /** Gives the mesh whatever addresses the DHT has for a key. */
  find(key: string, deadline: number): Promise<void> {
    const peer: PeerId = peerIdFromString(peerIdOf(key));
    return this.#run(deadline, async (signal) => {
      for await (const event of this.host.dht.findPeer(peer, { signal, useCache: false })) {
        if (event.name === 'FINAL_PEER') return void this.mesh.suggest(key, event.peer.multiaddrs.map(String));
      }
    });
  }

  stop(): void {
    this.#query?.abort();
  }

  async #run(deadline: number, query: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const controller = (this.#query = new AbortController());
    const timer = setTimeout(() => controller.abort(), deadline).unref();
    // Not finding a key is ordinary, and it is asked for again later.
    await query(controller.signal).catch(() => undefined);
    clearTimeout(timer);
    controller.abort();
    this.#query = undefined;
  }
}
