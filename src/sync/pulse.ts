import type { FrameOf } from './frames.js';
import { TIMING } from './timing.js';

/** The pings of one link, in both directions. Each end tells the other whether it needs one every second. */
export class Pulse {
  /** Whether this node has told the peer that seldom will do. */
  isRelaxed = false;
  /** What the peer last said of the nodes that it watches. One that never says, never pings seldom either. */
  watch?: FrameOf<'watch'>;
  #peerIsRelaxed = false;
  /** The peer is to be pinged without waiting for the next round. */
  #isOwed = false;
  #pingedAt = -Infinity;
  /** The uptime by which the peer should be heard again. */
  #dueAt: number;

  constructor(public heardAt: number) {
    this.#dueAt = heardAt + TIMING.ping;
  }

  get isOwed(): boolean {
    return this.#isOwed;
  }

  lateness(uptime: number): number {
    return uptime - this.#dueAt;
  }

  hear(uptime: number): void {
    this.heardAt = uptime;
    this.#dueAt = uptime + (this.isRelaxed ? TIMING.relaxedPing : TIMING.ping);
  }

  note(frame: FrameOf<'ping'> | FrameOf<'watch'>): void {
    if (frame.kind === 'watch') return void (this.watch = frame);
    const isRelaxed = frame.relaxed ?? false;
    this.#isOwed ||= this.#peerIsRelaxed && !isRelaxed;
    this.#peerIsRelaxed = isRelaxed;
  }

  relax(): void {
    this.isRelaxed = this.#isOwed = true;
    this.hear(this.heardAt);
  }

  /** Asks for a ping at once, and every second from then on. The first counts as due at the uptime given. */
  probe(dueAt: number): void {
    this.isRelaxed = false;
    this.#isOwed = true;
    this.#dueAt = Math.min(this.#dueAt, dueAt);
  }

  /** Whether a round of pings must include this link. The round after would be too late. */
  isInRound(elapsed: number): boolean {
    return !this.#peerIsRelaxed || elapsed - this.#pingedAt >= TIMING.relaxedPing - TIMING.ping;
  }

  pinged(elapsed: number): void {
    this.#isOwed = false;
    this.#pingedAt = elapsed;
  }
}
