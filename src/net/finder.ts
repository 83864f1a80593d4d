import { setTimeout as sleep } from 'node:timers/promises';
import type { PeerId, PeerInfo } from '@libp2p/interface';
import type { QueryEvent } from '@libp2p/kad-dht';
import { peerIdFromString } from '@libp2p/peer-id';
import { MINUTE, SECOND } from '../util/duration.js';
import { keyOfPeerId, peerIdOf } from '../model/peer-id.js';
import type { Trust } from '../trust/trust.js';
import type { Contact } from '../sync/contact.js';
import type { Mesh } from '../sync/mesh.js';
import type { Host } from './host.js';

const LOOKUP_DEADLINE = 5 * SECOND;
const JOIN_POLL = 5;
const ANNOUNCE_EVERY = 10 * MINUTE;
/** Enough to cross a network of many thousands. Left alone, a query for an absent key would ask far more. */
const MOST_PEERS_ASKED = 12;
const FEWEST_PEERS_ASKED = 6;
/** An allowed key is often just switched off, so each miss makes the next lookup wait longer. */
const FIRST_PAUSE = SECOND / 2;
const LONGEST_PAUSE = 10 * SECOND;
/** Handshakes are most of a lookup's cost. This keeps them under one per cent of a core. */
const PAUSE_PER_HANDSHAKE = 5 * SECOND;

/** Uses the DHT: it finds allowed keys that no known address reaches, and keeps this node findable. One query at a time. */
export class Finder {
  readonly #soughtAt = new WeakMap<Contact, number>();
  #pause = FIRST_PAUSE;
  #seekAt = 0;
  #announceAt = 0;
  #query?: AbortController;

  constructor(
    private readonly host: Host,
    private readonly mesh: Mesh,
    trust: Trust,
    /** Whether this node is to be findable, which changes as it joins or leaves a fleet. */
    private readonly isListed: () => boolean,
  ) {
    trust.on('change', () => this.#takePart());
    trust.on('list', () => this.#hurry());
  }

  /** Starts the next query that is due, if none is running. */
  tick(): void {
    const now = performance.now();
    if (this.#query || this.host.routingTableSize() === 0) return;
    if (now >= this.#announceAt && this.isListed()) {
      // Asking for our own neighbours introduces us to them, and they are who others will ask.
      this.#announceAt = now + ANNOUNCE_EVERY;
      const { bytes } = this.host.libp2p.peerId.toMultihash();
      return void this.#run(LOOKUP_DEADLINE, (signal) => this.host.dht.getClosestPeers(bytes, { signal }));
    }
    if (now < this.#seekAt) return;
    // Whichever was sought longest ago and, of those never sought, the one allowed last.
    const [contact] = this.mesh
      .missing()
      .reverse()
      .sort((a, b) => (this.#soughtAt.get(a) ?? 0) - (this.#soughtAt.get(b) ?? 0));
    if (!contact) return void (this.#pause = FIRST_PAUSE);
    this.#soughtAt.set(contact, now);
    const connections = (): number => this.host.libp2p.getConnections().length;
    const before = connections();
    const seekAt = (this.#seekAt = now + this.#pause);
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE);
    void this.find(contact.key!, LOOKUP_DEADLINE).then(() => {
      if (this.#seekAt === seekAt) this.#seekAt += PAUSE_PER_HANDSHAKE * Math.max(0, connections() - before - 1);
    });
  }

  /** Gives the mesh whatever addresses the DHT has for a key. */
  find(key: string, deadline: number): Promise<void> {
    return this.#run(deadline, (signal) => this.#search(peerIdFromString(peerIdOf(key)), signal), key);
  }

  stop(): void {
    this.#query?.abort();
  }

  /**
   * Kademlia goes only to ever nearer peers, which in a small or thin network can stop one step short of the key.
   * So a search that ends early goes on to the peers that it heard of and passed over.
   */
  async *#search(target: PeerId, signal: AbortSignal): AsyncGenerator<QueryEvent> {
    const asked = new Set([this.host.libp2p.peerId.toString()]);
    const heardOf = new Map<string, PeerInfo>();
    async function* noting(events: AsyncIterable<QueryEvent>): AsyncGenerator<QueryEvent> {
      for await (const event of events) {
        if (event.name === 'DIAL_PEER') asked.add(event.peer.toString());
        if (event.name === 'PEER_RESPONSE') for (const peer of event.closer) heardOf.set(peer.id.toString(), peer);
        yield event;
      }
    }
    try {
      yield* noting(this.host.dht.findPeer(target, { signal, useCache: false }));
    } catch (error) {
      if ((error as Error).name !== 'NotFoundError') throw error;
    }
    for (const [id, peer] of heardOf) {
      if (asked.size > FEWEST_PEERS_ASKED || signal.aborted) return;
      if (!asked.has(id)) yield* noting(this.host.ask(peer, target, signal));
    }
  }

  #takePart(): void {
    const mode = this.isListed() ? 'server' : 'client';
    if (mode === this.host.dht.getMode()) return;
    this.#announceAt = 0;
    // It fails only if the node is stopping.
    this.host.dht.setMode(mode).catch(() => undefined);
  }

  #hurry(): void {
    this.#pause = FIRST_PAUSE;
    this.#seekAt = 0;
  }

  /** Any missing key that a query comes across is taken too, so that in a small network a few queries find all. */
  async #run(
    deadline: number,
    query: (signal: AbortSignal) => AsyncIterable<QueryEvent>,
    sought?: string,
  ): Promise<void> {
    const controller = (this.#query = new AbortController());
    const timer = setTimeout(() => controller.abort(), deadline).unref();
    const missing = new Map(this.mesh.missing().map((contact) => [contact.key, contact]));
    let asked = 0;
    try {
      // A query with nobody to ask fails at once, and the DHT has no event for its first contact.
      while (this.host.isJoiningDht()) await sleep(JOIN_POLL, undefined, { signal: controller.signal });
      for await (const event of query(controller.signal)) {
        const met = event.name === 'PEER_RESPONSE' ? event.closer : [];
        for (const { id, multiaddrs } of met) {
          const key = keyOfPeerId(id.toString()) ?? '';
          if (key === sought && missing.get(key)?.addresses.length === 0) this.#hurry();
          if (missing.has(key) || key === sought) this.mesh.suggest(key, multiaddrs.map(String), { hearsay: true });
        }
        if (sought && met.some(({ id }) => id.equals(peerIdOf(sought)))) break;
        if (event.name === 'PEER_RESPONSE' && ++asked === MOST_PEERS_ASKED) break;
      }
    } catch {
      // Not finding a key is ordinary, and it is sought again later.
    }
    clearTimeout(timer);
    controller.abort();
    this.#query = undefined;
  }
}
