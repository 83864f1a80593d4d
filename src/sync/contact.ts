import { LIMITS } from '../model/limits.js';
import { isLoopback, withoutPeerId } from '../util/address.js';

export const PROVEN_ADDRESSES = 3;
const FIRST_RETRY = 100;

/**
 * `idle`: linked, or free to be dialled at `nextTry`. `shed`: it closed the link because it has enough others.
 * `referred`: it did so at once, and the peers that it named instead are being tried.
 */
export type DialState = 'idle' | 'dialling' | 'referred' | 'shed';

/** A peer that this node could dial. */
export class Contact {
  state: DialState = 'idle';
  failures = 0;
  /** In uptime. */
  nextTry = 0;
  incarnation?: string;
  /** Whether a referral to its peers will do. */
  isReferable = true;
  /** Unix milliseconds. Set once the peer has been connected. */
  lastSeen?: number;
  lastError?: string;
  /** Whether the last dial was turned away: the node is not running there, or a firewall rejects. */
  refused = false;

  constructor(
    /** For a configured address without a peer ID, whoever answered there last. */
    public key: string | undefined,
    /** A place in this node's own random order of preference. */
    readonly rank: number,
    readonly configured = false,
    public addresses: string[] = [],
  ) {}

  get isOnFirstDial(): boolean {
    return this.state === 'dialling' && this.failures === 0;
  }

  /** Only on this host is a refusal sure to come from a port that nothing listens on. */
  get isDown(): boolean {
    return this.refused && isLoopback(this.addresses[0] ?? '');
  }

  /** New addresses are tried at once, but hearsay cannot displace the best. */
  learn(addresses: string[], isHearsay: boolean): void {
    const fresh = addresses.map(withoutPeerId).filter((address) => !this.addresses.includes(address));
    if (fresh.length === 0) return;
    // A host whose network is down has only loopback addresses, which from here would lead to this one.
    const isDoubtful = isHearsay || (fresh.every(isLoopback) && !this.addresses.every(isLoopback));
    this.prefer([...this.addresses.slice(0, isDoubtful ? PROVEN_ADDRESSES : 0), ...fresh]);
    this.nextTry = 0;
  }

  prefer(addresses: string[]): void {
    this.addresses = [...new Set([...addresses, ...this.addresses])].slice(0, LIMITS.addresses);
  }

  seen(wall: number): void {
    this.lastSeen = wall;
  }

  /** Forgets its failures. */
  retryAt(uptime: number): void {
    this.failures = 0;
    this.nextTry = uptime;
  }

  enter(state: DialState): void {
    this.state = state;
    if (state === 'shed') this.isReferable = true;
  }

  /** Nothing but a link of its own will do. */
  insist(): void {
    Object.assign(this, { state: 'idle', isReferable: false, nextTry: 0 });
  }

  reached(key: string): void {
    Object.assign(this, { state: 'idle', key, lastError: undefined, refused: false });
  }

  failed(lastError: string, refused: boolean): void {
    Object.assign(this, { state: 'idle', lastError, refused });
  }

  /** Every attempt counts as a failure until its link has lasted, so a peer that hangs up is not hammered. */
  backOff(uptime: number, longest: number, jitter: number): void {
    this.nextTry = uptime + Math.min(FIRST_RETRY * 2 ** this.failures++, longest) * (0.5 + jitter / 2);
  }

  linked(incarnation: string | undefined): void {
    if (incarnation !== this.incarnation) this.retryAt(0);
    Object.assign(this, { incarnation, lastError: undefined });
  }
}
