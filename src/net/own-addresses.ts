import { RELAY_V2_HOP_CODEC } from '@libp2p/circuit-relay-v2';
import type { Connection } from '@libp2p/interface';
import { forgetAddresses, outwardAddresses } from '../system/this-host.js';
import type { Settings } from '../model/settings.js';
import { hostPortOf, isLoopback, isRelayed, withoutPeerId } from '../util/address.js';
import { messageOf } from '../util/errors.js';
import { MINUTE, SECOND } from '../util/duration.js';
import type { Log } from '../util/log.js';
import { keyOf } from './framing.js';
import type { Host } from './host.js';

const MOST_RELAYS = 2;
const RETRY_RESERVATION = 2 * SECOND;
/** libp2p renews a slot itself, but gives it up without a word after one failure. Asking is free while it is fresh. */
const CONFIRM_RESERVATION = MINUTE;
/** Reading the host's interfaces and routes costs more than all else that an idle node does in a tick. */
const READ_INTERFACES_EVERY = 3 * SECOND;

interface Slot {
  circuit: string;
  reserved: boolean;
  nextTry: number;
}

/**
 * Where others can dial this node. It cannot know who is able to reach it directly, so it also keeps a slot on the
 * first relays that will have it; peers try those addresses last.
 */
export class OwnAddresses {
  readonly #relays = new Map<Connection, Slot>();
  #polled = { at: -Infinity, slots: '' };

  constructor(
    private readonly host: Host,
    private readonly settings: Pick<Settings, 'listen' | 'announce'>,
    private readonly log: Log,
  ) {}

  list(): string[] {
    const bound = this.host.boundAddresses().filter((address) => !isRelayed(address));
    const outward = this.#outward(bound);
    const direct = [this.settings.announce, outward, bound].find((each) => each.length > 0) ?? [];
    return [...direct, ...this.#reserved()].map((address) => `${address}/p2p/${this.host.libp2p.peerId.toString()}`);
  }

  /** The listen addresses, with any port 0 replaced by the one that was given out. */
  listening(): string[] {
    const bound = this.host.boundAddresses();
    const hasIpv6 = bound.some((each) => each.startsWith('/ip6/'));
    const taken = this.settings.listen.filter((address) => hasIpv6 || !address.startsWith('/ip6/::/'));
    return taken.map((address) => {
      const { host } = hostPortOf(address);
      const match =
        bound.find((each) => hostPortOf(each).host === host) ??
        bound.find((each) => each.startsWith(address.slice(0, 5)));
      return match ? address.replace(/\/tcp\/0$/, `/tcp/${hostPortOf(match).port}`) : address;
    });
  }

  /** The list, if it is time to look again or a relay's slot has come or gone. */
  poll(connections: Connection[]): string[] | undefined {
    const slots = this.#reserved().join();
    if (slots === this.#polled.slots && performance.now() - this.#polled.at < READ_INTERFACES_EVERY) return undefined;
    this.#polled = { at: performance.now(), slots };
    // A connection outlasts a short loss of the network, and would then carry loopback addresses to another host.
    const isAway = outwardAddresses().length === 0 && this.settings.announce.length === 0;
    return isAway && connections.some(({ remoteAddr }) => !isLoopback(remoteAddr.toString())) ? undefined : this.list();
  }

  /** The list as it is at this moment. A new link may be the first sign that the network is back, or is another. */
  reread(): string[] {
    forgetAddresses();
    return this.list();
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
      else if (performance.now() < slot.nextTry) continue;
      else if (slot.reserved || (this.#reserved().length < MOST_RELAYS && isInvited(connection)))
        void this.#reserve(connection, slot);
    }
  }

  async #reserve(connection: Connection, slot: Slot): Promise<void> {
    slot.nextTry = Infinity;
    try {
      await this.host.reserve(connection.remotePeer);
      slot.reserved = true;
    } catch (error) {
      this.log('info', 'relay gave no slot', { key: keyOf(connection), error: messageOf(error) });
      slot.reserved = false;
    }
    slot.nextTry = performance.now() + (slot.reserved ? CONFIRM_RESERVATION : RETRY_RESERVATION);
  }

  /**
   * The default route's address comes first. On any other host, a loopback address or a container bridge's would lead
   * to the wrong node, so a bridge's is given only if the operator named it.
   */
  #outward(bound: string[]): string[] {
    const named = this.settings.listen.filter((address) => !isLoopback(address)).map((each) => hostPortOf(each).host);
    const hosts = new Set([...named, ...outwardAddresses()]);
    return [...hosts].flatMap((host) => bound.filter((address) => hostPortOf(address).host === host));
  }

  #reserved(): string[] {
    // Two nodes that dial each other at once have two connections, and one slot.
    const circuits = [...this.#relays]
      .filter(([{ status }, { reserved }]) => reserved && status === 'open')
      .map(([, { circuit }]) => circuit);
    return [...new Set(circuits)];
  }
}
