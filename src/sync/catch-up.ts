import type { Holding } from '../registry/holding.js';
import { COST } from './budget.js';
import type { SyncContext } from './context.js';
import { fineBuckets } from './digest.js';
import type { Link } from './link.js';
import { Missing } from './missing.js';
import { TIMING } from './timing.js';

/** One link's comparison. */
interface Turn {
  link: Link;
  startedAt: number;
  /** When it gives way to a link that is waiting, however busy it is. */
  endsAt: number;
}

interface Progress {
  /** The one link on which the provider's changes are pushed to us. */
  source?: Link;
  /** Links whose holdings are still to be compared with ours. They go in order, so that none can starve another. */
  unchecked: Set<Link>;
  /** Links are compared one at a time, so that each record is fetched once. */
  turn?: Turn;
  /** Links that were sent a coarse digest and may yet ask for a finer one, even after their turn. */
  mayRefine: Set<Link>;
  advancedAt: number;
}

/**
 * The asking side of replication. It follows each provider on one link, and compares digests with every other link
 * that might have more. Nothing that a peer claims is remembered, so a false claim costs one comparison and no more.
 */
export class CatchUp {
  readonly #progress = new Map<Holding, Progress>();
  readonly #underWay = new Set<Holding>();
  readonly #missing = new Map<Holding, Map<Link, Missing>>();

  constructor(private readonly context: SyncContext) {}

  /** Whether records are on their way from a peer that is worth waiting for. */
  get isFetching(): boolean {
    for (const holding of this.#underWay) if (!this.#progressOf(holding).turn?.link.isUninvited) return true;
    return false;
  }

  follow(holding: Holding, link: Link): void {
    const progress = this.#progressOf(holding);
    if (progress.source === link) return;
    this.#leaveSource(holding, progress);
    progress.source = link;
    link.outbox.follow(holding.key, true);
    if (link.key === holding.key) {
      progress.turn = undefined;
      progress.unchecked.clear();
    }
    this.compare(holding, link);
  }

  compare(holding: Holding, link: Link): void {
    this.#progressOf(holding).unchecked.add(link);
    this.#advance(holding);
  }

  /** A new offer is compared, unless that is under way or the provider itself, who has everything, is the source. */
  offered(holding: Holding, link: Link): void {
    const { source, turn } = this.#progressOf(holding);
    // A source that took its offer back has pushed nothing since, and a second link to the provider may be to a twin.
    const mayHaveMore = source?.key !== holding.key || link.key === holding.key;
    if (mayHaveMore && turn?.link !== link) this.compare(holding, link);
  }

  compareWithAll(holding: Holding): void {
    this.#uncheckAll(holding);
    this.#advance(holding);
  }

  /** A peer's notice of changes. They get a moment to arrive from the source, if there is one. */
  noticed(holding: Holding, link: Link, slots: [slot: string, version: number][], hasSource: boolean): void {
    const lacked = slots.filter(([slot, version]) => version > holding.versionToBeat(slot));
    if (slots.length > 0 && lacked.length === 0) return;
    if (!hasSource) return this.compare(holding, link);

    const byLink = this.#missing.getOrInsertComputed(holding, () => new Map());
    byLink.getOrInsertComputed(link, () => new Missing(holding, this.context.uptime)).add(lacked);
  }

  /** A new record came in. */
  advanced(holding: Holding, link: Link): void {
    const progress = this.#progressOf(holding);
    progress.advancedAt = this.context.uptime;
    if (progress.turn?.link === link) progress.turn.endsAt += TIMING.perRecord;
  }

  /** The peer has sent all that differed or, with `refine`, wants a finer digest first. */
  answered(holding: Holding, link: Link, refine: boolean): void {
    const progress = this.#progress.get(holding);
    if (!progress) return;
    const isTurn = progress.turn?.link === link;
    if (refine && progress.mayRefine.delete(link)) {
      if (isTurn) return this.#ask(holding, link, fineBuckets(holding));
      // Its turn timed out, or was ended by a late answer to an earlier digest.
      progress.unchecked.add(link);
    }
    if (isTurn) progress.turn = undefined;
    this.#advance(holding);
  }

  /** For a link that has closed, or no longer speaks for others. */
  dropLink(link: Link): void {
    for (const [holding, progress] of this.#progress) {
      if (progress.source === link) this.#leaveSource(holding, progress);
      if (progress.turn?.link === link) progress.turn = undefined;
      progress.unchecked.delete(link);
      progress.mayRefine.delete(link);
      this.#advance(holding);
    }
  }

  forget(holding: Holding): void {
    this.#progress.get(holding)?.source?.outbox.follow(holding.key, false);
    this.#progress.delete(holding);
    this.#underWay.delete(holding);
    this.#missing.delete(holding);
  }

  tick(): void {
    for (const holding of [...this.#underWay]) {
      const progress = this.#progressOf(holding);
      if (!this.#isTurnOver(progress)) continue;
      progress.turn = undefined;
      this.#advance(holding);
    }
    for (const [holding, byLink] of this.#missing) {
      this.#followUpNotices(holding, byLink);
      if (byLink.size === 0) this.#missing.delete(holding);
    }
    if (this.#underWay.size + this.#missing.size > 0) this.context.schedule.tickWithin(TIMING.tick);
  }

  /** What a peer has noticed waits for a busy source and then for a turn, but not so long that a service expires. */
  #followUpNotices(holding: Holding, byLink: Map<Link, Missing>): void {
    const { uptime, registry } = this.context;
    const { advancedAt, source } = this.#progressOf(holding);
    const sourceIsBusy = uptime - Math.max(advancedAt, source?.deliveredAt ?? 0) < TIMING.notice;
    for (const [link, missing] of byLink) {
      const waited = uptime - missing.since;
      if (waited < 2 * TIMING.notice) continue;
      if (link.state === 'closed' || !missing.isStillMissing) byLink.delete(link);
      else if (missing.hasOverdueRenewal(registry.clock.now())) this.#ask(holding, link, fineBuckets(holding));
      else if (!sourceIsBusy || waited >= TIMING.longestDeferral) this.compare(holding, link);
    }
  }

  #progressOf(holding: Holding): Progress {
    return this.#progress.getOrInsertComputed(holding, () => ({
      unchecked: new Set(),
      mayRefine: new Set(),
      advancedAt: 0,
    }));
  }

  #uncheckAll(holding: Holding): void {
    const { unchecked } = this.#progressOf(holding);
    for (const link of this.context.links)
      if (link.state !== 'closed' && link.offers.has(holding.key) && link.speaksFor(holding.key)) unchecked.add(link);
  }

  #leaveSource(holding: Holding, progress: Progress): void {
    // Peers send no notices to a node that has its own link to the provider, so any of them may now know more.
    if (progress.source?.key === holding.key) this.#uncheckAll(holding);
    progress.source?.outbox.follow(holding.key, false);
    progress.source = undefined;
  }

  #isTurnOver({ turn, unchecked }: Progress): boolean {
    if (!turn || turn.link.state === 'silent') return true;
    const { uptime } = this.context;
    // A link that is busy handing over other providers' records is slow, not stalled.
    const isStalled = uptime - Math.max(turn.startedAt, turn.link.deliveredAt) >= TIMING.stalled;
    return isStalled || (uptime >= turn.endsAt && [...unchecked].some((link) => link !== turn.link));
  }

  #advance(holding: Holding): void {
    const progress = this.#progressOf(holding);
    if (progress.turn) return;
    const [link] = progress.unchecked;
    if (!link) return void this.#underWay.delete(holding);
    const { uptime } = this.context;
    progress.unchecked.delete(link);
    progress.turn = { link, startedAt: uptime, endsAt: uptime + TIMING.longestDeferral };
    progress.mayRefine.add(link);
    this.#underWay.add(holding);
    this.#ask(holding, link, 1);
  }

  #ask(holding: Holding, link: Link, buckets: number): void {
    // The answer covers every notice that this link has sent.
    this.#missing.get(holding)?.delete(link);
    this.context.budgets.charge(link.key, holding.size * COST.entry);
    link.outbox.digest(holding, buckets);
  }
}
