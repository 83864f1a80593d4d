import type { TimeSource } from '../model/clock.js';
import { TIMING } from './timing.js';

/** When the next tick is due, and the node's uptime, which only a tick that comes on time keeps running. */
export class Schedule {
  #uptimeAtTick = 0;
  #tickedAt: number;
  /** From the last tick to the next. */
  #interval: number = TIMING.tick;

  /** @param onSooner is called when the next tick has been brought forward. */
  constructor(
    private readonly time: TimeSource,
    private readonly onSooner: () => void,
  ) {
    this.#tickedAt = time.elapsed();
  }

  get uptime(): number {
    return this.#uptimeAtTick + Math.min(this.#sinceTick, this.#interval + TIMING.lateTick);
  }

  get untilTick(): number {
    return Math.max(0, this.#interval - this.#sinceTick);
  }

  /** Returns the time since the tick before. */
  ticked(nextIn: number): number {
    const gap = this.#sinceTick;
    this.#uptimeAtTick = this.uptime;
    this.#tickedAt += gap;
    this.#interval = nextIn;
    return gap;
  }

  tickWithin(delay: number): void {
    const interval = this.#sinceTick + delay;
    if (interval >= this.#interval) return;
    this.#interval = interval;
    this.onSooner();
  }

  get #sinceTick(): number {
    return this.time.elapsed() - this.#tickedAt;
  }
}
