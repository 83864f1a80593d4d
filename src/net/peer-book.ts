import type { Connection, Libp2p, PeerId, PeerInfo } from '@libp2p/interface';
import { HOUR } from '../util/duration.js';
import type { RoutingTable } from './internals.js';
import { DHT_PROTOCOL } from './protocols.js';

/** The DHT drops a dead peer only to make room, so in a small network it would hand out its address for ever. */
const KEPT_UNSEEN = HOUR;

/**
 * Decides how long libp2p remembers a peer: while it is connected, and then for a time if it is in the DHT's table.
 * libp2p's own rule goes by the age of an address, even that of a connected peer, and is turned off.
 */
export class PeerBook {
  /** Peers seen to take part in the DHT, and when each was last known to be connected. */
  readonly #listed = new Map<string, number>();
  readonly #identified = new WeakSet<Connection>();

  constructor(
    private readonly libp2p: Libp2p,
    private readonly table: RoutingTable,
  ) {
    libp2p.addEventListener('peer:identify', ({ detail: { connection, peerId, protocols } }) => {
      this.#identified.add(connection);
      if (protocols.includes(DHT_PROTOCOL)) this.#listed.set(peerId.toString(), performance.now());
      else this.#listed.delete(peerId.toString());
    });
    libp2p.addEventListener('peer:disconnect', ({ detail: peer }) => {
      if (this.#listed.has(peer.toString())) this.#listed.set(peer.toString(), performance.now());
      // If this fails, the next sweep tries again.
      this.#forgetIfGone(peer).catch(() => undefined);
    });
  }

  /** Whether the table is empty only because a connected peer has yet to be identified and pinged. */
  get isJoiningDht(): boolean {
    const mayJoin = (each: Connection): boolean =>
      !this.#identified.has(each) || this.#listed.has(each.remotePeer.toString());
    return this.table.size === 0 && this.libp2p.getConnections().some(mayJoin);
  }

  /** What the DHT may tell others. It would otherwise give away the address of any peer that connects. */
  publicFormOf(peer: PeerInfo): PeerInfo {
    return this.#listed.has(peer.id.toString()) ? peer : { ...peer, multiaddrs: [] };
  }

  async sweep(): Promise<void> {
    for (const { id } of await this.libp2p.peerStore.all()) await this.#forgetIfGone(id);
  }

  async #forgetIfGone(peer: PeerId): Promise<void> {
    const isInTable = Boolean(await this.table.find(peer));
    const seenAt = this.#listed.get(peer.toString()) ?? -Infinity;
    if (this.libp2p.getConnections(peer).length > 0) return;
    if (isInTable && performance.now() - seenAt < KEPT_UNSEEN) return;
    this.#listed.delete(peer.toString());
    if (isInTable) await this.table.remove(peer);
    await this.libp2p.peerStore.delete(peer);
  }
}
