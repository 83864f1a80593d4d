import { RESTART_KEEP } from '../model/limits.js';
import { NODE_NOTE_ID, type NodeFacts } from '../model/node-note.js';
import type { Note } from '../model/records.js';
import type { Trust } from '../trust/trust.js';
import { SECOND } from '../util/duration.js';
import type { Held, Holding } from './holding.js';

/** The records of a provider that is back can outrun its route, which a relay may be holding down. */
const ROUTE_WAIT = 1.5 * SECOND;

/** The providers that have said that they will be back, and whose services stay shown meanwhile. */
export class Restarts {
  readonly #until = new Map<Holding, number>();

  constructor(
    private readonly trust: Trust,
    private readonly holdings: ReadonlyMap<string, Holding>,
  ) {}

  /** Takes a provider's latest word on its node. */
  noted(holding: Holding, { advertisedAt }: Note, { backBy }: NodeFacts, now: number): void {
    const until = this.#until.get(holding);
    // A note that comes while the provider is reachable is fresh, so its two dates give the time left on any clock.
    if (backBy !== undefined) this.#until.set(holding, holding.reachable ? now + backBy - advertisedAt : backBy);
    else if (until === undefined || holding.reachable) this.#until.delete(holding);
    else this.#until.set(holding, Math.min(until, now + ROUTE_WAIT));
  }

  /** Whoever holds a retired key must not be able to keep its services shown. Only its successor can. */
  rotated(holding: Holding, now: number): void {
    if (this.#until.has(holding)) this.#until.set(holding, Math.min(this.#until.get(holding)!, now + RESTART_KEEP));
  }

  /** A new key has taken over one of a retired key's services, so others may be on their way. */
  advanced(retired: Holding, successor: Holding, now: number): void {
    this.#until.set(retired, now + RESTART_KEEP);
    if (!successor.reachable && !this.#until.has(successor)) this.#until.set(successor, now + ROUTE_WAIT);
  }

  /** A key's route has gone. Unless it has said that it will be back, nothing stands in for it any longer. */
  lost(successor: Holding, now: number): void {
    if (this.isAwaited(successor, now)) return;
    for (const retired of this.succeededBy(successor.key)) this.#until.set(retired, now);
  }

  /** When the first of them is due back. */
  get nextDue(): number {
    return Math.min(...this.#until.values());
  }

  /** A retired key is awaited for as long as its successor says that it is resuming. */
  isAwaited(holding: Holding, now: number): boolean {
    const until = this.#until.get(holding);
    return until !== undefined && (now < until || this.isResuming(holding.key, now));
  }

  /** What is held of the key that signs for a provider now: its own, or its successor. */
  signerOf(key: string): Holding | undefined {
    return this.holdings.get(this.trust.lineage.current(key));
  }

  /** Whether a provider is back, under any key, and says that it has services yet to renew or withdraw. */
  isResuming(key: string, now: number): boolean {
    const signer = this.signerOf(key);
    return signer?.reachable === true && signer.node?.resuming === true && !!signer.noteAt(NODE_NOTE_ID, now);
  }

  /**
   * Whether a service that was shown under a key that has just rotated stands in for its successor's. It does until
   * that key signs something for its ID or starts afresh, and only if that key may offer it.
   */
  standsIn(held: Held, now: number): boolean {
    if (!held.shown || !this.isAwaited(held.holding, now)) return false;
    const successor = this.trust.lineage.current(held.providerPubkey);
    const standing = this.trust.standing(successor);
    return standing.trusted && !standing.whyNot?.(held) && !this.holdings.get(successor)?.floor;
  }

  /** The keys for which services still stand in. */
  get successors(): string[] {
    return [...this.#until.keys()].flatMap(({ key, services }) => {
      const successor = this.trust.lineage.current(key);
      return successor !== key && services.size > 0 ? successor : [];
    });
  }

  /** The awaited providers whose place this key has taken. */
  succeededBy(key: string): Holding[] {
    if (this.#until.size === 0) return [];
    const earlier = this.trust.lineage.ancestors(key).slice(1);
    return earlier.flatMap((each) => this.holdings.get(each) ?? []).filter((holding) => this.#until.has(holding));
  }

  /** Forgets, and gives, the providers whose time is up. */
  takeOverdue(now: number): Holding[] {
    const overdue: Holding[] = [];
    for (const [holding, until] of this.#until) {
      if (until > now) continue;
      if (this.isResuming(holding.key, now)) this.#until.set(holding, now + SECOND);
      else if (this.#until.delete(holding)) overdue.push(holding);
    }
    return overdue;
  }
}
