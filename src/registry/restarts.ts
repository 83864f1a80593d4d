import { RESTART_KEEP } from '../model/limits.js';
import type { NodeFacts } from '../model/node-note.js';
import type { Note } from '../model/records.js';
import type { Trust } from '../trust/trust.js';
import type { Held, Holding } from './holding.js';

/** The providers that have said that they will be back, and whose services stay shown meanwhile. */
export class Restarts {
  readonly #until = new Map<Holding, number>();

  constructor(
    private readonly trust: Trust,
    private readonly holdings: ReadonlyMap<string, Holding>,
  ) {}

  /** Takes a provider's latest word on its node. */
  noted(holding: Holding, { advertisedAt }: Note, { backBy }: NodeFacts, now: number): void {
    if (backBy === undefined) this.#until.delete(holding);
    // A note that comes while the provider is reachable is fresh, so its two dates give the time left on any clock.
    else this.#until.set(holding, holding.reachable ? now + backBy - advertisedAt : backBy);
  }

  /** Whoever holds a retired key must not be able to keep its services shown for longer than a restart takes. */
  rotated(holding: Holding, now: number): void {
    if (this.#until.has(holding)) this.#until.set(holding, Math.min(this.#until.get(holding)!, now + RESTART_KEEP));
  }

  /** When the first of them is due back. */
  get nextDue(): number {
    return Math.min(...this.#until.values());
  }

  isAwaited(holding: Holding, now: number): boolean {
    return now < (this.#until.get(holding) ?? 0);
  }

  /**
   * Whether a service that was shown under a key that has just rotated stands in for its successor's. It does until
   * that key signs something for its ID, or starts afresh.
   */
  standsIn({ holding, shown }: Held, now: number): boolean {
    if (!shown || !this.isAwaited(holding, now)) return false;
    const successor = this.trust.lineage.current(holding.key);
    return this.trust.trusts(successor) && !this.holdings.get(successor)?.floor;
  }

  /** The awaited providers whose place this key has taken. */
  succeededBy(key: string): Holding[] {
    if (this.#until.size === 0) return [];
    const earlier = this.trust.lineage.ancestors(key).slice(1);
    return earlier.flatMap((each) => this.holdings.get(each) ?? []).filter((holding) => this.#until.has(holding));
  }

  /** Forgets, and gives, the providers whose time is up. */
  takeOverdue(now: number): Holding[] {
    const overdue = [...this.#until].filter(([, until]) => until <= now).map(([holding]) => holding);
    for (const holding of overdue) this.#until.delete(holding);
    return overdue;
  }
}
