import { LIMITS } from './limits.js';

export interface TimeSource {
  /** Unix milliseconds, which an operator or NTP may step either way. */
  wall(): number;
  /** Milliseconds on a clock that is never stepped. */
  elapsed(): number;
}

const systemTime: TimeSource = { wall: () => Date.now(), elapsed: () => performance.now() };

/** The most that dates may lead the wall clock by and still be sure to pass other nodes' skew check. */
export const TOLERABLE_LEAD = LIMITS.clockSkew / 2;

/**
 * The time by which a node dates and expires records. It follows the wall clock forwards, and never goes back with it.
 * After a small step back it runs at half speed until the two meet. After a large one it carries on as if the step
 * were a mistake, until a peer confirms it and `rewind` is called.
 */
export class Clock {
  #offset = -Infinity;
  #readAt = 0;

  constructor(readonly source: TimeSource = systemTime) {}

  now(): number {
    const wall = this.source.wall();
    const elapsed = this.source.elapsed();
    if (elapsed + this.#offset - wall <= TOLERABLE_LEAD) this.#offset -= (elapsed - this.#readAt) / 2;
    this.#readAt = elapsed;
    this.#offset = Math.max(this.#offset, wall - elapsed);
    return Math.max(wall, Math.floor(elapsed + this.#offset));
  }

  /** Moves past a date that this key is known to have signed. */
  passBeyond(time: number): void {
    if (this.now() <= time) this.#offset = time + 1.5 - this.#readAt;
  }

  /** Goes back to the wall clock if it is far behind and a peer's agrees with it. Returns whether it did. */
  rewind(peerWall: number): boolean {
    const wall = this.source.wall();
    if (this.now() - wall <= TOLERABLE_LEAD || Math.abs(peerWall - wall) > TOLERABLE_LEAD / 2) return false;
    this.#offset = -Infinity;
    return true;
  }
}
