import { PRESENCE_SLOT } from '../model/records.js';
import { batches } from '../util/slices.js';
import type { Entry, Holding } from '../registry/holding.js';
import { COST } from './budget.js';
import type { SyncContext } from './context.js';
import { bucketOf, differences, isSmall } from './digest.js';
import { NEXT_DOOR, SLOTS_PER_NOTICE, type FrameOf } from './frames.js';
import type { Heartbeat } from './heartbeat.js';
import type { Link } from './link.js';
import { TIMING } from './timing.js';

const NOTICES_PER_FRAME = 128;

/** The giving side of replication: it answers digests, pushes changes to followers and sends others a notice. */
export class Feed {
  /** When the notices that are being gathered go out. */
  #noticesAt?: number;

  constructor(
    private readonly context: SyncContext,
    private readonly heartbeat: Heartbeat,
    private readonly onOwnRead: () => void,
  ) {}

  /** A key may always read its own records, which is how a node learns what it signed before a restore. */
  mayRead(link: Link, holding: Holding): boolean {
    const { registry, share } = this.context;
    if (holding.key === registry.trust.self && !link.readsOwn) return false;
    return link.key === holding.key || (!link.isShutOut && registry.mayShare(holding, share, link.trusted));
  }

  setFollows(link: Link, { follow }: FrameOf<'follow'>): void {
    for (const [key, wanted] of follow) {
      const holding = this.context.registry.holdings.get(key);
      if (holding && wanted) link.follows.add(holding);
      else if (holding) link.follows.delete(holding);
    }
  }

  answer(link: Link, { salt, sums }: FrameOf<'digest'>): void {
    const now = this.context.registry.clock.now();
    const reply: FrameOf<'done'> = { kind: 'done', done: [], refine: [] };
    for (const [key, theirs] of new Map(sums)) {
      const holding = this.context.registry.holdings.get(key);
      const isReadable = holding && this.mayRead(link, holding);
      // A stranger learns nothing of other keys, and cannot fill our memory with its own text by never reading.
      if (!isReadable && !link.trusted) continue;
      if (isReadable) this.context.budgets.charge(link.key, 2 * holding.size * COST.entry);
      if (isReadable && key === this.context.registry.trust.self) this.onOwnRead();
      const differs = isReadable ? differences(holding, now, salt, theirs) : [];
      const isCoarse = theirs.length === 1 && theirs[0] !== 0;
      if (holding && differs[0] && isCoarse && !isSmall(holding)) {
        reply.refine.push(holding.key);
        continue;
      }
      if (differs.includes(true)) {
        holding?.forEachEntry(
          now,
          (entry) => differs[bucketOf(entry, differs.length)] && link.outbox.record(holding, entry.slot),
        );
      }
      reply.done.push(holding?.key ?? key);
    }
    if (reply.done.length + reply.refine.length > 0) link.outbox.inOrder(reply);
  }

  /** Shows a node the presence and the latest record held under its key. */
  echo(link: Link): void {
    const { holdings, clock } = this.context.registry;
    const holding = holdings.get(link.key);
    if (!holding) return;
    this.context.budgets.charge(link.key, holding.size * COST.entry);
    let latest: Entry | undefined;
    holding.forEachEntry(clock.now(), (entry) => {
      if (entry.slot !== PRESENCE_SLOT && entry.version > (latest?.version ?? 0)) latest = entry;
    });
    link.outbox.record(holding, PRESENCE_SLOT);
    if (latest) link.outbox.record(holding, latest.slot);
  }

  /** Passes on a record that was just stored. */
  spread(holding: Holding, { slot }: Entry, origin: unknown): void {
    const { registry, role, links } = this.context;
    const isPresence = slot === PRESENCE_SLOT;
    // Peers may be following the other node that has this key.
    const reclaimsKey = isPresence && holding.key === registry.trust.self && holding.presence?.outbid !== undefined;
    // A relaxed link to the provider can be dead for a while unnoticed, so its watchers tell even its other neighbours.
    const tellsAll = isPresence || this.heartbeat.watches(holding.key);
    for (const link of links) {
      if (link === origin || link.state === 'closed' || !link.hello || !this.mayRead(link, holding)) continue;
      if (link.isNode && link.key === holding.key) {
        // A presence that did not come from this node tells it that another is using its key.
        if (isPresence) link.outbox.record(holding, slot);
      } else if (link.follows.has(holding) || reclaimsKey) {
        link.outbox.record(holding, slot);
      } else if (
        role === 'serve' &&
        holding.key !== registry.trust.self &&
        (tellsAll || link.offers.get(holding.key) !== NEXT_DOOR)
      ) {
        const slots = link.notices.getOrInsertComputed(holding, () => new Set());
        if (slots.size <= SLOTS_PER_NOTICE) slots.add(slot);
      }
    }
  }

  tick(): void {
    const { uptime, openLinks, schedule } = this.context;
    if (!openLinks.some(({ notices }) => notices.size > 0)) return;
    this.#noticesAt ??= uptime + TIMING.notice - TIMING.tick;
    if (uptime < this.#noticesAt) return schedule.tickWithin(this.#noticesAt - uptime);
    this.#noticesAt = undefined;
    this.#sendNotices();
  }

  #sendNotices(): void {
    const now = this.context.registry.clock.now();
    for (const link of this.context.links) {
      const notices = [...link.notices].flatMap(([holding, slots]): FrameOf<'have'>['have'] => {
        if (slots.size > SLOTS_PER_NOTICE) return [[holding.key, []]];
        const versions = [...slots]
          .flatMap((slot) => holding.entryAt(slot, now) ?? [])
          .map((entry): [string, number] => [entry.slot, entry.version]);
        return versions.length > 0 ? [[holding.key, versions]] : [];
      });
      link.notices.clear();
      for (const batch of batches(notices, NOTICES_PER_FRAME)) link.outbox.inOrder({ kind: 'have', have: batch });
    }
  }
}
