import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection, ConnectionGater, MultiaddrConnection, PeerId, Stream } from '@libp2p/interface';
import { hostPortOf } from '../util/address.js';
import { isStrongKey } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import { Lane } from '../util/lane.js';
import type { Log } from '../util/log.js';
import { keyOfPeerId } from '../model/peer-id.js';
import type { Trust } from '../trust/trust.js';
import { exchange, keyOf } from './framing.js';

/** Strangers together get this share of the node's time, and may run this many milliseconds ahead of it. */
const STRANGER_SHARE = 0.25;
const STRANGER_BURST_MS = 300;
/** The least that a frame costs, for the decryption and framing that cannot be timed here. */
const FRAME_COST_MS = 0.1;
const REQUEST_DEADLINE_MS = 60_000;

/**
 * Keeps strangers within their budgets. When one is full its oldest occupant gives way, never the newcomer, who may
 * be a trusted peer that has not yet been able to say so.
 */
export class Gate {
  /** Sockets in mid-handshake, by host. */
  readonly #pending = new Map<string, Set<MultiaddrConnection>>();
  #pendingCount = 0;
  readonly #strangerStreams = new Set<Stream>();
  /** When strangers will have paid for the time that they have used. */
  #paidUpAt = 0;
  readonly #lane = new Lane(1);

  constructor(
    private readonly trust: Trust,
    private readonly isConfigured: (key: string) => boolean,
    private readonly log: Log,
  ) {}

  readonly gater: ConnectionGater = {
    denyInboundConnection: (socket) => this.#arrived(socket),
    denyInboundUpgradedConnection: (peer, socket) => {
      this.#left(socket);
      return !hasStrongKey(peer);
    },
    denyOutboundUpgradedConnection: (peer) => !hasStrongKey(peer),
    denyInboundRelayReservation: (peer) => !this.#trusts(peer),
    denyOutboundRelayedConnection: (source, destination) => !this.#trusts(source) || !this.#trusts(destination),
  };

  /** Dialling a peer that mDNS or the DHT named does not make it any less of one. */
  isStranger(connection: Connection): boolean {
    const key = keyOf(connection);
    return !this.trust.trusts(key) && !this.isConfigured(key);
  }

  /** Closes strangers' connections past the limit: the oldest of the host that has most. */
  trim(connections: Connection[]): void {
    if (connections.length <= LIMITS.strangerConnections) return;
    const strangers = connections
      .filter((each) => this.isStranger(each))
      .sort((a, b) => a.timeline.open - b.timeline.open);
    if (strangers.length <= LIMITS.strangerConnections) return;
    const byHost = new Map<string, Set<Connection>>();
    for (const each of strangers)
      byHost.set(hostOf(each), (byHost.get(hostOf(each)) ?? new Set<Connection>()).add(each));
    this.#evict(oldestOfLargest(byHost), 'connections');
  }

  /** Handles one frame. A stranger's waits until strangers are back within their share of the node's time. */
  async handle<T>(isStranger: boolean, work: () => T, signal?: AbortSignal): Promise<Awaited<T>> {
    if (!isStranger) return await work();
    while (this.#debt > 0) await sleep(this.#debt + Math.random() * 10, undefined, { ref: false, signal });
    const started = performance.now();
    try {
      return await work();
    } finally {
      this.#paidUpAt =
        Math.max(this.#paidUpAt, started) + Math.max(FRAME_COST_MS, performance.now() - started) / STRANGER_SHARE;
    }
  }

  /**
   * The same, for work that spans turns and holds memory meanwhile: a decoded frame, or a search. Strangers' is done one
   * piece at a time, so that each is paid for before the next begins.
   */
  handleAlone<T>(isStranger: boolean, work: () => Promise<T>, signal: AbortSignal): Promise<T> {
    return isStranger ? this.#lane.run(() => this.handle(true, work, signal), signal) : work();
  }

  /** Serves a request stream under a deadline, and closes it at the end. The signal fires once the stream has gone. */
  async serve(stream: Stream, connection: Connection, run: (signal: AbortSignal) => Promise<void>): Promise<void> {
    if (this.isStranger(connection)) this.#strangerStreams.add(stream);
    if (this.#strangerStreams.size > LIMITS.strangerStreams) {
      const [oldest] = this.#strangerStreams;
      this.#strangerStreams.delete(oldest!);
      this.#evict(oldest!, 'streams');
    }
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), REQUEST_DEADLINE_MS).unref();
    const gone = new AbortController();
    stream.addEventListener('close', () => gone.abort(), { once: true });
    try {
      await exchange(stream, deadline.signal, () =>
        run(gone.signal).then(() => stream.close({ signal: deadline.signal })),
      );
    } finally {
      clearTimeout(timer);
      this.#strangerStreams.delete(stream);
    }
  }

  /** How long until strangers are back within their share. */
  get #debt(): number {
    return this.#paidUpAt - performance.now() - STRANGER_BURST_MS / STRANGER_SHARE;
  }

  #trusts(peer: PeerId): boolean {
    return this.trust.trusts(keyOfPeerId(peer.toString()));
  }

  #arrived(socket: MultiaddrConnection): false {
    const host = hostOf(socket);
    this.#pending.getOrInsertComputed(host, () => new Set()).add(socket);
    socket.addEventListener('close', () => this.#left(socket), { once: true });
    if (++this.#pendingCount > LIMITS.pendingConnections) this.#evict(oldestOfLargest(this.#pending), 'handshakes');
    return false;
  }

  #left(socket: MultiaddrConnection): void {
    const sockets = this.#pending.get(hostOf(socket));
    if (sockets?.delete(socket)) this.#pendingCount--;
    if (sockets?.size === 0) this.#pending.delete(hostOf(socket));
  }

  #evict(victim: { abort(error: Error): void }, budget: string): void {
    this.log('warn', 'strangers have filled a budget', { budget });
    victim.abort(new Error(`too many ${budget}`));
  }
}

/** Anyone could pass the handshake under a weak key. */
function hasStrongKey(peer: PeerId): boolean {
  const key = keyOfPeerId(peer.toString());
  return key !== undefined && isStrongKey(key);
}

function hostOf({ remoteAddr }: Connection | MultiaddrConnection): string {
  return hostPortOf(remoteAddr.toString()).host;
}

function oldestOfLargest<T>(groups: Map<string, Set<T>>): T {
  const [oldest] = [...groups.values()].reduce((largest, group) => (group.size > largest.size ? group : largest));
  return oldest!;
}
