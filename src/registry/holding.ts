import { LIMITS } from '../model/limits.js';
import type { NodeFacts } from '../model/node-note.js';
import { peerIdOf } from '../model/peer-id.js';
import type { Searchable } from '../model/filters.js';
import { PRESENCE_SLOT, type Note, type Presence } from '../model/records.js';
import { QUOTA, memoryOfTombstone, noUsage, overrun, shift, usageOfService, type Usage } from '../model/quota.js';
import type { Offering, Restriction, Standing } from '../trust/standing.js';
import type { ServiceDescriptor } from '../model/types.js';
import { fold } from '../util/text.js';
import { isInForce, type Span } from './lifetimes.js';
import type { MemoryBudget } from './memory-budget.js';

/** A verified record, ready to send. */
export interface Entry {
  readonly slot: string;
  version: number;
  bytes: Buffer;
  /** 32 bits of the signature, which stand for the record in a digest. */
  print: number;
  /** Set for a note, which travels apart from the other records. */
  readonly note?: Note;
}

/** What a record counts for in its provider's quota, besides its bytes. */
type Charge = Readonly<Pick<Usage, 'memory' | 'renewals'>>;

export interface HeldNote extends Entry, Charge {
  readonly note: Note;
  readonly expiresAt: number;
}

/** A service that this node holds, whether or not it is shown. A renewal updates it in place. */
export interface Held extends Entry, Charge, Searchable {
  readonly holding: Holding;
  readonly foldedName: string;
  expiresAt: number;
  /** Whether watchers have been told of it. */
  shown: boolean;
}

/** Keeps out every descriptor of one service dated `version` or earlier, for as long as one could be valid. */
export interface Tombstone extends Span {
  /** The withdrawal that set it. A tombstone set by an update has none. */
  entry?: Entry;
}

/** Room for a few tombstones is left even to a provider that has used all its memory. */
const SPARE_FOR_TOMBSTONES = 1024 * 1024;
/** A provider's notes: one about its node, one for each withheld service, and room for topics to come. */
const MOST_NOTES = 2 * LIMITS.providerWithheld;

/** @param expiresAt when it ends on this node. */
export function heldOf(holding: Holding, descriptor: ServiceDescriptor, entry: Entry, expiresAt: number): Held {
  const { id, name, tags, metadata } = descriptor;
  const { version, bytes, print } = entry;
  const { memory, renewals } = usageOfService(descriptor, bytes.length);
  const foldedName = fold(name);
  return {
    slot: id,
    id,
    name,
    tags,
    metadata,
    version,
    bytes,
    print,
    expiresAt,
    memory,
    renewals,
    exposed: descriptor.exposed === true,
    holding,
    foldedName: foldedName === name ? name : foldedName,
    providerPubkey: holding.key,
    shown: false,
  };
}

function usageOf(content: Held | HeldNote | undefined): Usage | undefined {
  if (!content) return undefined;
  const { note, bytes, memory, renewals } = content;
  return { services: note ? 0 : 1, bytes: bytes.length, memory, renewals };
}

function setOrDelete<T>(map: Map<string, T>, key: string, value: T | undefined): void {
  if (value) map.set(key, value);
  else map.delete(key);
}

/** Everything that this node holds of one provider. Only the registry calls the methods that change it. */
export class Holding {
  readonly #services = new Map<string, Held>();
  readonly #notes = new Map<string, HeldNote>();
  readonly #tombstones = new Map<string, Tombstone>();
  /** Of its descriptors and notes. */
  readonly #usage = noUsage();
  #tombstoneMemory = 0;
  #standing!: Standing;
  #presence?: Presence;
  #presenceEntry?: Entry;
  #node?: NodeFacts;
  #contestedAt = -Infinity;
  #reachable = false;
  #lostAt?: number;
  #peerId?: string;

  constructor(
    readonly key: string,
    standing: Standing,
    private readonly budget: MemoryBudget,
  ) {
    this.setStanding(standing);
  }

  get services(): ReadonlyMap<string, Held> {
    return this.#services;
  }

  get notes(): ReadonlyMap<string, HeldNote> {
    return this.#notes;
  }

  get tombstones(): ReadonlyMap<string, Tombstone> {
    return this.#tombstones;
  }

  get usage(): Readonly<Usage> {
    return this.#usage;
  }

  get standing(): Standing {
    return this.#standing;
  }

  get presence(): Presence | undefined {
    return this.#presence;
  }

  /** What it last said of its node. A provider that has signed no such note has none. */
  get node(): NodeFacts | undefined {
    return this.#node;
  }

  /** When two nodes were last seen to take its key from each other. */
  get contestedAt(): number {
    return this.#contestedAt;
  }

  /** Whether some link leads to the provider's node. */
  get reachable(): boolean {
    return this.#reachable;
  }

  /** When its last route went, if one has in this run. */
  get lostAt(): number | undefined {
    return this.#lostAt;
  }

  get peerId(): string {
    return (this.#peerId ??= peerIdOf(this.key));
  }

  get floor(): number {
    return this.presence?.floor ?? 0;
  }

  get size(): number {
    return this.services.size + this.notes.size + this.tombstones.size + (this.presence ? 1 : 0);
  }

  get isEmpty(): boolean {
    return this.size === 0;
  }

  /** The version that a record for this slot must beat. A withdrawal wins a tie with a descriptor. */
  versionToBeat(slot: string, isWithdrawal = false): number {
    if (slot === PRESENCE_SLOT) return this.presence?.version ?? -1;
    const tombstone = this.tombstones.get(slot);
    // A withdrawal that is older than the descriptor still counts: it may have to outlast it.
    if (isWithdrawal) return tombstone ? tombstone.version - (tombstone.entry ? 0 : 1) : -1;
    return Math.max(this.#contentAt(slot)?.version ?? -1, tombstone?.version ?? -1, this.floor - 1);
  }

  /** What is worth passing on for a slot. */
  entryAt(slot: string, now: number): Entry | undefined {
    if (slot === PRESENCE_SLOT) return this.#presenceEntry;
    const held = this.#contentAt(slot);
    if (held && held.expiresAt > now && held.version >= this.floor) return held;
    const tombstone = this.tombstones.get(slot);
    return tombstone && isInForce(tombstone, now) ? tombstone.entry : undefined;
  }

  /** Visits `entryAt` for every slot, the presence first since it governs the rest. */
  forEachEntry(now: number, visit: (entry: Entry) => void): void {
    if (this.#presenceEntry) visit(this.#presenceEntry);
    const { floor } = this;
    for (const held of this.services.values()) if (held.expiresAt > now && held.version >= floor) visit(held);
    for (const [slot, note] of this.notes) if (this.entryAt(slot, now) === note) visit(note);
    for (const [slot, { entry }] of this.tombstones) if (entry && this.entryAt(slot, now) === entry) visit(entry);
  }

  /** The note in a slot, while it is in force. */
  noteAt(slot: string, now: number): Note | undefined {
    return this.entryAt(slot, now)?.note;
  }

  /** Whether the provider's quota has room for a descriptor or note in a slot. */
  hasRoomFor(slot: string, usage: Usage): boolean {
    const isNote = usage.services === 0;
    if (isNote && !this.#notes.has(slot) && this.#notes.size >= MOST_NOTES) return false;
    const replaced = (isNote ? this.#notes : this.#services).get(slot);
    const after = shift({ ...this.#usage }, usage, usageOf(replaced));
    // A provider budgets only its services' renewals, so there is a little more for its notes.
    const renewals = QUOTA.renewals * 1.01;
    return !overrun(this.#usage, after, { ...QUOTA, renewals, memory: this.#allowance });
  }

  /** The oldest tombstone, if there are too many. They give way to newer records, since a withdrawal is never refused. */
  surplusTombstone(): string | undefined {
    const room = Math.max(this.#allowance - this.#usage.memory, SPARE_FOR_TOMBSTONES);
    const isOver = this.#tombstones.size > LIMITS.providerWithdrawals || this.#tombstoneMemory > room;
    return isOver ? this.#tombstones.keys().next().value : undefined;
  }

  /** Why its provider, if trusted, may not offer a service. */
  restrictionOn(service: Offering): Restriction | undefined {
    return this.#standing.trusted ? this.#standing.whyNot?.(service) : undefined;
  }

  setStanding(standing: Standing): void {
    this.#standing = standing;
  }

  setReachable(reachable: boolean, now: number): void {
    if (this.#reachable && !reachable) this.#lostAt = now;
    this.#reachable = reachable;
  }

  setPresence(presence: Presence, entry: Entry, now: number): void {
    // After a restore a node outbids its old self once. Two that are running go on outbidding each other.
    if (presence.outbid && this.#presence?.outbid) this.#contestedAt = now;
    this.#presence = presence;
    this.#presenceEntry = entry;
  }

  setNode(facts: NodeFacts): void {
    this.#node = facts;
  }

  /** Each of these three replaces what is in a slot or, given nothing, removes it. */
  setService(id: string, held?: Held): void {
    this.#charge(usageOf(held), usageOf(this.#services.get(id)));
    setOrDelete(this.#services, id, held);
  }

  setNote(slot: string, held?: HeldNote): void {
    this.#charge(usageOf(held), usageOf(this.#notes.get(slot)));
    setOrDelete(this.#notes, slot, held);
  }

  setTombstone(id: string, tombstone?: Tombstone): void {
    const memoryOf = (each?: Tombstone): number => (each ? memoryOfTombstone(each.entry?.bytes) : 0);
    const growth = memoryOf(tombstone) - memoryOf(this.#tombstones.get(id));
    this.#tombstoneMemory += growth;
    this.budget.charge(growth);
    // The latest goes last, so that it is not the first to give way.
    this.#tombstones.delete(id);
    if (tombstone) this.#tombstones.set(id, tombstone);
  }

  renew(held: Held, renewal: Pick<Held, 'version' | 'bytes' | 'print' | 'expiresAt'>): void {
    this.#usage.bytes += renewal.bytes.length - held.bytes.length;
    Object.assign(held, renewal);
  }

  get #allowance(): number {
    return this.budget.allowanceOf(this.#usage.memory + this.#tombstoneMemory);
  }

  #charge(added: Usage | undefined, removed: Usage | undefined): void {
    shift(this.#usage, added, removed);
    this.budget.charge((added?.memory ?? 0) - (removed?.memory ?? 0));
  }

  #contentAt(slot: string): Held | HeldNote | undefined {
    return this.services.get(slot) ?? this.notes.get(slot);
  }
}
