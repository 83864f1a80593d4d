import type { Clock } from '../model/clock.js';
import { LIMITS } from '../model/limits.js';
import { MINUTE } from '../util/duration.js';
import { sorted } from '../util/sorted.js';
import { compareText } from '../util/text.js';
import type { Held, Holding } from './holding.js';
import { isFarAhead, isInForce } from './lifetimes.js';

/** Services handled in one slice, which keeps it to a few milliseconds. */
const SLICE = 400;
const PRUNE_EVERY = MINUTE / 2;

/** What the registry does about each thing that is found to be due. */
export interface Chores {
  review(held: Held, now: number): void;
  expire(held: Held): void;
  dropTombstone(holding: Holding, id: string): void;
  dropNote(holding: Holding, slot: string): void;
  forget(holding: Holding): void;
}

function soonestFirst(a: Held, b: Held): number {
  return (
    a.expiresAt - b.expiresAt || a.print - b.print || compareText(a.providerPubkey + a.id, b.providerPubkey + b.id)
  );
}

/** Finds what a registry has to look over, expire or drop, a slice at a time. */
export class Upkeep {
  /** Every service held. One must be taken out while its expiry changes. */
  readonly byExpiry = sorted<Held>(soonestFirst);
  /** Providers whose services are being looked over after something changed for all of them. */
  readonly #reviews = new Map<Holding, Iterator<Held>>();
  /** What is left of the slice. Reviews share it, since one event can start them for a thousand providers. */
  #room = SLICE;
  #prunedAt = 0;

  constructor(
    private readonly holdings: ReadonlyMap<string, Holding>,
    private readonly self: string,
    private readonly clock: Clock,
    private readonly chores: Chores,
  ) {}

  get nextExpiry(): number {
    return this.byExpiry.minKey()?.expiresAt ?? Infinity;
  }

  isReviewing(key: string): boolean {
    const holding = this.holdings.get(key);
    return holding !== undefined && this.#reviews.has(holding);
  }

  beginSlice(): void {
    this.#room = SLICE;
  }

  /** Uses what is left of the slice. Returns whether more is waiting. */
  review(holding: Holding): boolean {
    this.#reviews.set(holding, holding.services.values());
    return this.#continueReviews();
  }

  /** Uses what is left of the slice. Returns whether more is waiting. */
  work(now: number): boolean {
    if (this.#continueReviews()) return true;
    for (; this.#room > 0; this.#room--) {
      const first = this.byExpiry.minKey();
      if (!first || first.expiresAt > now) break;
      this.chores.expire(first);
    }
    return this.#room <= 0 || (this.clock.source.elapsed() - this.#prunedAt > PRUNE_EVERY && this.#prune(now));
  }

  pruneSoon(): void {
    this.#prunedAt = -Infinity;
  }

  /** Returns whether the slice ran out first. */
  #continueReviews(): boolean {
    const now = this.clock.now();
    for (const [holding, services] of this.#reviews) {
      for (; this.#room > 0; this.#room--) {
        const next = services.next();
        if (next.done) break;
        this.chores.review(next.value, now);
      }
      if (this.#room <= 0) return true;
      this.#reviews.delete(holding);
    }
    return false;
  }

  /** Returns whether it stopped short, with more to drop. */
  #prune(now: number): boolean {
    const elapsed = this.clock.source.elapsed();
    let room = 5 * SLICE;
    for (const holding of this.holdings.values()) {
      const { trusted } = holding.standing;
      for (const [id, tombstone] of holding.tombstones) {
        const matters = isInForce(tombstone, now) && (!isFarAhead(tombstone.version, now) || holding.key === this.self);
        if (trusted && (matters || tombstone.keepToElapsed > elapsed)) continue;
        this.chores.dropTombstone(holding, id);
        if (--room === 0) return true;
      }
      for (const slot of holding.notes.keys())
        if (!trusted || !holding.noteAt(slot, now)) this.chores.dropNote(holding, slot);
      const floorMatters = holding.floor + LIMITS.maxTtl > now && (trusted || !isFarAhead(holding.floor, now));
      const records = holding.services.size + holding.notes.size + holding.tombstones.size;
      if (!holding.reachable && records === 0 && !floorMatters) this.chores.forget(holding);
    }
    this.#prunedAt = elapsed;
    return false;
  }
}
