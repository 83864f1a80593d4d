import { EventEmitter } from 'node:events';
import type { Clock } from '../model/clock.js';
import { LIMITS, expiryOf } from '../model/limits.js';
import { isRenewal, type Note, type ParsedRecord, type Presence, type Withdrawal } from '../model/records.js';
import type { Trust } from '../trust/trust.js';
import type { ServiceDescriptor, ServiceQuery, Share } from '../model/types.js';
import { Absences, type Absence } from './absences.js';
import { Holding, heldOf, type Entry, type Held, type HeldNote, type Tombstone } from './holding.js';
import { endOf, spanOf } from './lifetimes.js';
import { MemoryBudget } from './memory-budget.js';
import { usageOfNote } from '../model/quota.js';
import { WithheldServices, type Withheld } from './withheld.js';
import { nodeFactsIn } from '../model/node-note.js';
import { Restarts } from './restarts.js';
import { ServiceIndex } from './service-index.js';
import { Upkeep } from './upkeep.js';

interface RegistryEvents {
  /** What lookups return has changed: `before` was shown, `after` is, or both. Renewals are silent. */
  change: [before: Held | undefined, after: Held | undefined, reason?: Absence];
  /** A record was stored. `origin` is whatever its bringer passed to `store`. */
  stored: [holding: Holding, entry: Entry, origin: unknown];
  /** These two must outlive a restart, or an old descriptor could be replayed into a fresh node. */
  tombstone: [holding: Holding, id: string, tombstone: Tombstone | undefined];
  presence: [holding: Holding, before: Presence | undefined];
  /** A note was stored, new or renewed. */
  note: [holding: Holding, note: Note];
  /** What `withheld` gives for this provider may have changed. */
  withheld: [holding: Holding];
  /** Nothing is held of the provider any more. */
  forgotten: [holding: Holding];
  /** `work` has more to do. */
  backlog: [];
}

/** Reasons for which a service is kept, to be shown again as soon as they end. */
const KEPT_WHILE = new Set<Absence>(['out-of-scope', 'reserved', 'unreachable']);

/** The verified records that a node holds, and which of them it shows. */
export class Registry extends EventEmitter<RegistryEvents> {
  readonly holdings = new Map<string, Holding>();
  readonly absences = new Absences();
  readonly shown = { local: 0, remote: 0 };
  /** Rises whenever a lookup might answer differently, other than by a service's expiry. */
  revision = 0;
  /** How many lookups it has answered, through any interface. */
  lookups = 0;
  readonly index = new ServiceIndex();
  readonly withheld = new WithheldServices((each) => this.#isStillWithheld(each));
  readonly #upkeep: Upkeep;
  readonly restarts: Restarts;

  constructor(
    readonly trust: Trust,
    readonly clock: Clock,
    private readonly budget = new MemoryBudget(),
  ) {
    super();
    this.setMaxListeners(0);
    this.restarts = new Restarts(trust, this.holdings);
    this.#upkeep = new Upkeep(this.holdings, trust.self, clock, {
      review: (held, now) => this.#settle(held, now),
      expire: (held) => this.#remove(held, 'expired'),
      dropTombstone: (holding, id) => this.#setTombstone(holding, id),
      dropNote: (holding, slot) => this.#setNote(holding, slot),
      forget: (holding) => this.holdings.delete(holding.key) && this.emit('forgotten', holding),
    });
    trust.on('change', () => this.#applyTrust());
  }

  /** When `work` next has something to expire. */
  get nextDue(): number {
    return Math.min(this.#upkeep.nextExpiry, this.restarts.nextDue);
  }

  /** The services whose time is up, and that `work` has yet to remove. */
  *expired(): Generator<Held> {
    const now = this.clock.now();
    for (const held of this.#upkeep.byExpiry.keys()) {
      if (held.expiresAt > now) return;
      yield held;
    }
  }

  holding(key: string): Holding {
    let holding = this.holdings.get(key);
    if (!holding) {
      holding = new Holding(key, this.trust.standing(key), this.budget);
      holding.setReachable(key === this.trust.self, this.clock.now());
      this.holdings.set(key, holding);
    }
    return holding;
  }

  /** Whether a provider's records may go to a reader, under this node's `share`. */
  mayShare(holding: Holding, share: Share, readerIsTrusted: boolean): boolean {
    if (!holding.standing.trusted) return false;
    if (readerIsTrusted) return true;
    return holding.key === this.trust.self ? share !== 'none' : share === 'all' && !holding.presence?.private;
  }

  /** Lookups ask this for each match, so a block, a stop or an expiry applies at once, however large. */
  whyHidden(held: Held, now: number): Absence | undefined {
    const { standing, presence } = held.holding;
    if (!standing.trusted && !(standing.reason === 'rotated' && this.restarts.standsIn(held, now)))
      return standing.reason;
    if (presence && held.version < presence.floor) return presence.running ? 'restarted' : 'stopped';
    if (held.expiresAt <= now) return 'expired';
    const restriction = held.holding.restrictionOn(held);
    if (restriction) return restriction;
    return this.isUnreachable(held.holding, now) ? 'unreachable' : undefined;
  }

  /** Whether a provider's services are hidden for want of a route to it. */
  isUnreachable(holding: Holding, now: number): boolean {
    return holding.presence?.running === true && !holding.reachable && !this.restarts.isAwaited(holding, now);
  }

  /** The services to answer with. */
  find(query: ServiceQuery, also?: (held: Held) => boolean): Held[] {
    return this.index.find(query, this.#isShown(also), this.holdings.get(query.provider ?? ''));
  }

  /** The same, without stalling the node however many there are. */
  findInSlices(query: ServiceQuery, also?: (held: Held) => boolean, signal?: AbortSignal): Promise<Held[]> {
    return this.index.findInSlices(query, this.#isShown(also), this.holdings.get(query.provider ?? ''), signal);
  }

  /** Stores a record that has been admitted, or that this node signed. */
  store(parsed: ParsedRecord, bytes: Buffer, origin?: unknown): Entry {
    const holding = this.holding(parsed.provider);
    const print = Number.parseInt(parsed.record.signature.slice(0, 8), 16) | 0;
    let entry: Entry = { slot: parsed.slot, version: parsed.version, bytes, print };
    if (parsed.kind === 'descriptor') entry = this.#storeService(holding, parsed.record, entry);
    else if (parsed.kind === 'note') entry = this.#storeNote(holding, parsed.record, entry);
    else if (parsed.kind === 'withdrawal') this.#storeWithdrawal(holding, parsed.record, entry);
    else this.#storePresence(holding, parsed.record, entry);
    for (let id = holding.surplusTombstone(); id; id = holding.surplusTombstone()) this.#setTombstone(holding, id);
    this.revision++;
    this.emit('stored', holding, entry, origin);
    return entry;
  }

  addTombstone(holding: Holding, id: string, version: number, until: number, entry?: Entry): void {
    const span = spanOf(version, until, this.clock.source.elapsed(), holding.tombstones.get(id));
    this.#setTombstone(holding, id, { ...span, entry });
  }

  setReachable(holding: Holding, reachable: boolean): void {
    if (holding.reachable === reachable) return;
    holding.setReachable(reachable, this.clock.now());
    if (!reachable) this.restarts.lost(holding, this.clock.now());
    this.review(holding);
  }

  /** Brings watchers and indexes into line with `whyHidden`, for all of a provider's services. */
  review(holding: Holding): void {
    this.revision++;
    // Any note but the one about its node may be about a withheld service.
    if (holding.notes.size > (holding.node ? 1 : 0)) this.emit('withheld', holding);
    for (const each of [holding, ...this.restarts.succeededBy(holding.key)])
      if (each.services.size > 0 && this.#upkeep.review(each)) this.emit('backlog');
  }

  /** Whether lookups may be hiding services of a provider for which no `change` has been emitted yet. */
  isUnderReview(key: string): boolean {
    return this.#upkeep.isReviewing(key);
  }

  /** Does a slice of reviewing and expiring. Returns whether more is waiting. */
  work(): boolean {
    this.#upkeep.beginSlice();
    const now = this.clock.now();
    for (const holding of this.restarts.takeOverdue(now)) this.review(holding);
    return this.#upkeep.work(now);
  }

  #isShown(also: (held: Held) => boolean = () => true): (held: Held) => boolean {
    this.trust.tick();
    const now = this.clock.now();
    return (held) => !this.whyHidden(held, now) && also(held);
  }

  #endOf(holding: Holding, record: ServiceDescriptor | Note): number {
    const now = this.clock.now();
    // One that is past its date was admitted on a peer's word that its provider is running.
    return endOf(record, now, holding.key !== this.trust.self && (holding.reachable || expiryOf(record) <= now));
  }

  #isStillWithheld({ holding, slot, id, name, tags }: Withheld): boolean {
    const now = this.clock.now();
    const isHeard = holding.reachable || this.restarts.isAwaited(holding, now);
    const isAllowed = holding.standing.trusted && !holding.restrictionOn({ name, tags });
    return isHeard && isAllowed && !holding.services.get(id)?.shown && holding.noteAt(slot, now) !== undefined;
  }

  #storeService(holding: Holding, descriptor: ServiceDescriptor, entry: Entry): Held {
    const { slot: id, version, bytes, print } = entry;
    const expiresAt = this.#endOf(holding, descriptor);
    const old = holding.services.get(id);
    if (old && isRenewal(old.bytes, bytes)) {
      this.#upkeep.byExpiry.delete(old);
      holding.renew(old, { version, bytes, print, expiresAt });
      this.#upkeep.byExpiry.set(old, undefined);
      this.#settle(old, this.clock.now());
      return old;
    }

    this.#removeStandIn(holding, id, 'rotated');
    const held = heldOf(holding, descriptor, entry, expiresAt);
    if (old) {
      this.#unlink(old);
      if (old.version >= holding.floor) this.addTombstone(holding, id, version - 1, old.expiresAt);
    }
    holding.setService(id, held);
    this.index.add(held);
    this.#upkeep.byExpiry.set(held, undefined);
    this.absences.clear(holding.key, id);
    const reason = this.whyHidden(held, this.clock.now());
    this.#show(old?.shown ? old : undefined, reason ? undefined : held, reason);
    return held;
  }

  #storeNote(holding: Holding, note: Note, entry: Entry): Entry {
    const { memory, renewals } = usageOfNote(note.ttl, entry.bytes);
    const held = { ...entry, note, memory, renewals, expiresAt: this.#endOf(holding, note) };
    this.#setNote(holding, note.id, held);
    const facts = nodeFactsIn(note);
    if (facts) {
      holding.setNode(facts);
      this.restarts.noted(holding, note, facts, this.clock.now());
      this.review(holding);
    }
    this.emit('note', holding, note);
    return held;
  }

  #storeWithdrawal(holding: Holding, { id, at, until, reason }: Withdrawal, entry: Entry): void {
    const held = holding.services.get(id);
    if (held && held.version <= at) this.#remove(held, reason);
    this.#removeStandIn(holding, id, reason);
    if ((holding.notes.get(id)?.version ?? Infinity) <= at) this.#setNote(holding, id);
    if (reason === 'unregistered') this.absences.clear(holding.key, id);
    this.addTombstone(holding, id, at, until, entry);
  }

  #storePresence(holding: Holding, presence: Presence, entry: Entry): void {
    const before = holding.presence;
    holding.setPresence(presence, entry, this.clock.now());
    this.emit('presence', holding, before);
    this.review(holding);
  }

  #settle(held: Held, now: number): void {
    // After a rewind of the clock, a record can be held that would not be admitted now.
    const early = held.version > now + LIMITS.clockSkew;
    const reason = early ? 'clock-skew' : this.whyHidden(held, now);
    if (reason && !KEPT_WHILE.has(reason)) this.#remove(held, reason);
    else if (held.shown && reason) this.#show(held, undefined, reason);
    else if (!held.shown && !reason) this.#show(undefined, held);
  }

  #show(before: Held | undefined, after: Held | undefined, reason?: Absence): void {
    const either = before ?? after;
    if (!either) return;
    if (before) before.shown = false;
    if (after) after.shown = true;
    this.shown[either.providerPubkey === this.trust.self ? 'local' : 'remote'] += (after ? 1 : 0) - (before ? 1 : 0);
    this.emit('change', before, after, reason);
  }

  #remove(held: Held, reason: Absence): void {
    this.#unlink(held);
    held.holding.setService(held.id);
    if (reason !== 'restarted' && reason !== 'rotated') this.absences.note(reason, held);
    if (held.shown) this.#show(held, undefined, reason);
  }

  #removeStandIn(successor: Holding, id: string, reason: Absence): void {
    for (const retired of this.restarts.succeededBy(successor.key)) {
      const standIn = retired.services.get(id);
      if (!standIn) continue;
      this.#remove(standIn, reason);
      this.restarts.advanced(retired, successor, this.clock.now());
    }
  }

  #unlink(held: Held): void {
    this.revision++;
    this.index.delete(held);
    this.#upkeep.byExpiry.delete(held);
  }

  #setTombstone(holding: Holding, id: string, tombstone?: Tombstone): void {
    holding.setTombstone(id, tombstone);
    this.emit('tombstone', holding, id, tombstone);
  }

  #setNote(holding: Holding, slot: string, held?: HeldNote): void {
    const before = holding.notes.get(slot);
    holding.setNote(slot, held);
    if (this.withheld.replace(holding, before, held)) this.emit('withheld', holding);
  }

  #applyTrust(): void {
    this.revision++;
    const terms = ({ standing }: Holding): string => (standing.trusted ? standing.terms : standing.reason);
    for (const holding of this.holdings.values()) {
      const before = terms(holding);
      holding.setStanding(this.trust.standing(holding.key));
      if (terms(holding) === before) continue;
      if (terms(holding) === 'rotated') this.restarts.rotated(holding, this.clock.now());
      if (!holding.standing.trusted) this.absences.sawKey(holding.key, this.clock.now(), holding.presence?.multiaddrs);
      if (!holding.standing.trusted) this.#upkeep.pruneSoon();
      this.review(holding);
    }
  }
}
