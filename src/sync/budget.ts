import type { TimeSource } from '../model/clock.js';

/** About how many milliseconds each thing that a peer can cause takes. Estimates keep the simulator repeatable. */
export const COST = {
  frame: 0.01,
  /** To parse and check. */
  byte: 0.000_04,
  /** One record passed over for a digest. */
  entry: 0.0001,
  /** One provider or credential looked over for one link. */
  item: 0.002,
  signature: 0.1,
} as const;

/** Each peer gets this share of the node's time, and may run this many milliseconds ahead of it. */
const SHARE = 0.2;
const BURST = 200;

/** What each peer's frames have cost. It goes by key, so that a new link brings no new budget. */
export class Budgets {
  readonly #paidUpAt = new Map<string, number>();

  constructor(private readonly time: TimeSource) {}

  charge(key: string, cost: number): void {
    this.#paidUpAt.set(key, Math.max(this.#paidUpAt.get(key) ?? 0, this.time.elapsed()) + cost / SHARE);
  }

  /** How long the peer's next frame has to wait. */
  delay(key: string): number {
    return Math.max(0, (this.#paidUpAt.get(key) ?? 0) - this.time.elapsed() - BURST / SHARE);
  }

  tick(): void {
    const elapsed = this.time.elapsed();
    for (const [key, paidUpAt] of this.#paidUpAt) if (paidUpAt <= elapsed) this.#paidUpAt.delete(key);
  }
}
