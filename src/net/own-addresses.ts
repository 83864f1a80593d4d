import { RELAY_V2_HOP_CODEC } from '@libp2p/circuit-relay-v2';
import type { Connection } from '@libp2p/interface';
import { isLoopback, isRelayed, withoutPeerId } from '../util/address.js';
import { messageOf } from '../util/errors.js';
import { SECOND } from '../util/duration.js';
import type { Log } from '../util/log.js';
import { keyOf } from './framing.js';
import type { Host } from './host.js';

const MOST_RELAYS = 2;
const RETRY_RESERVATION = 2 * SECOND;

/**
 * Where others can dial this node. It cannot know who is able to reach it directly, so it also keeps a slot on the
 * first relays that will have it; peers try those addresses last.
 */
export class OwnAddresses {
  readonly #relays = new Map<Connection, { circuit: string; reserved: boolean; nextTry: number }>();

  constructor(
    private readonly host: Host,
    private readonly announced: string[],
    private readonly log: Log,
  ) {}

  list(): string[] {
    const bound = this.host.boundAddresses().filter((address) => !isRelayed(address));
    // On any other host, a loopback address would lead to the wrong node.
    const outward = bound.filter((address) => !isLoopback(address));
    const direct = this.announced.length > 0 ? this.announced : outward.length > 0 ? outward : bound;
    return [...direct, ...this.#reserved()].map((address) => `${address}/p2p/${this.host.libp2p.peerId.toString()}`);
  }

  identified(connection: Connection, protocols: string[], itsAddresses: string[]): void {
    const known = connection.direction === 'outbound' ? connection.remoteAddr.toString() : itsAddresses[0];
    if (!known || !protocols.includes(RELAY_V2_HOP_CODEC) || !connection.direct || this.#relays.has(connection)) return;
    const circuit = `${withoutPeerId(known)}/p2p/${connection.remotePeer.toString()}/p2p-circuit`;
    this.#relays.set(connection, { circuit, reserved: false, nextTry: 0 });
  }

  /** @param isInvited whether a connection is one that the operator led this node to. */
  tick(isInvited: (connection: Connection) => boolean): void {
    for (const [connection, slot] of this.#relays) {
      if (connection.status !== 'open') this.#relays.delete(connection);
      else if (
        !slot.reserved &&
        performance.now() >= slot.nextTry &&
        this.#reserved().length < MOST_RELAYS &&
        isInvited(connection)
      ) {
        slot.nextTry = Infinity;
        this.host.reserve(connection.remotePeer).then(
          () => (slot.reserved = true),
          (error: unknown) => {
            this.log('info', 'relay gave no slot', { key: keyOf(connection), error: messageOf(error) });
            slot.nextTry = performance.now() + RETRY_RESERVATION;
          },
        );
      }
    }
  }

  #reserved(): string[] {
    return [...this.#relays]
      .filter(([{ status }, { reserved }]) => reserved && status === 'open')
      .map(([, { circuit }]) => circuit);
  }
}
