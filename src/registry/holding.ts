import { LIMITS } from '../model/limits.js';
import type { NodeFacts } from '../model/node-note.js';
import { peerIdOf } from '../model/peer-id.js';
import type { Searchable } from '../model/filters.js';
import { PRESENCE_SLOT, type Note, type Presence } from '../model/records.js';
import type { Standing } from '../trust/trust.js';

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

export interface HeldNote extends Entry {
  readonly note: Note;
  readonly expiresAt: number;
}

/** A service that this node holds, whether or not it is shown. A renewal updates it in place. */
export interface Held extends Entry, Searchable {
  readonly holding: Holding;
  readonly foldedName: string;
  expiresAt: number;
  /** Whether watchers have been told of it. */
  shown: boolean;
}

/** Keeps out every descriptor of one service dated `version` or earlier, for as long as one could be valid. */
export interface Tombstone {
  version: number;
  until: number;
  /** Run time for which it is kept regardless, in case the clock that says `until` has passed is wrong. */
  keepToElapsed: number;
  /** The withdrawal that set it. A tombstone set by an update has none. */
  entry?: Entry;
}

/** Everything that this node holds of one provider. */
export class Holding {
  readonly services = new Map<string, Held>();
  readonly notes = new Map<string, HeldNote>();
  readonly tombstones = new Map<string, Tombstone>();
  presence?: Presence;
  presenceEntry?: Entry;
  /** What it last said of its node. A provider that has signed no such note has none. */
  node?: NodeFacts;
  /** When two nodes were last seen to take its key from each other. */
  contestedAt = -Infinity;
  /** Of its descriptors and notes. */
  serviceBytes = 0;
  inScope?: (tags: readonly string[]) => boolean;
  /** Whether some link leads to the provider's node. */
  reachable = false;
  #peerId?: string;

  constructor(
    readonly key: string,
    public standing: Standing,
  ) {}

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
    if (slot === PRESENCE_SLOT) return this.presenceEntry;
    const held = this.#contentAt(slot);
    if (held && held.expiresAt > now && held.version >= this.floor) return held;
    const tombstone = this.tombstones.get(slot);
    return tombstone && tombstone.until > now ? tombstone.entry : undefined;
  }

  /** Visits `entryAt` for every slot, the presence first since it governs the rest. */
  forEachEntry(now: number, visit: (entry: Entry) => void): void {
    if (this.presenceEntry) visit(this.presenceEntry);
    const { floor } = this;
    for (const held of this.services.values()) if (held.expiresAt > now && held.version >= floor) visit(held);
    for (const [slot, note] of this.notes) if (this.entryAt(slot, now) === note) visit(note);
    for (const [slot, { entry }] of this.tombstones) if (entry && this.entryAt(slot, now) === entry) visit(entry);
  }

  /** The note in a slot, while it is in force. */
  noteAt(slot: string, now: number): Note | undefined {
    return this.entryAt(slot, now)?.note;
  }

  /** Whether the provider's quota has room for a descriptor or note of this size in a slot. */
  hasRoomFor(slot: string, size: number): boolean {
    const replaced = this.#contentAt(slot);
    // One more than its services, for the note about its node.
    if (!replaced && this.services.size + this.notes.size > LIMITS.providerServices) return false;
    return this.serviceBytes + size - (replaced?.bytes.length ?? 0) <= LIMITS.providerBytes;
  }

  /** Replaces or, without a note, removes the one in a slot. */
  setNote(slot: string, held?: HeldNote): void {
    this.serviceBytes += (held?.bytes.length ?? 0) - (this.notes.get(slot)?.bytes.length ?? 0);
    if (held) this.notes.set(slot, held);
    else this.notes.delete(slot);
  }

  #contentAt(slot: string): Held | HeldNote | undefined {
    return this.services.get(slot) ?? this.notes.get(slot);
  }
}
