import { LIMITS } from '../model/limits.js';
import type { Absence } from './absences.js';
import type { Held } from './holding.js';

export interface LoggedChange {
  before?: Held;
  after?: Held;
  reason?: Absence;
  at: number;
}

/** One watcher's place in the log. Only the log changes it. */
export interface Reader {
  /** The number of the next change that it has to read. */
  position: number;
  /** The matches that it began with and has yet to read, last first. */
  first: Held[];
  /** Set once something that it had yet to read was dropped. */
  hasOverflowed: boolean;
  wake?: () => void;
}

const POINTER_BYTES = 8;
const CHANGE_BYTES = 128;
/** Dropping what all have read means looking at every reader, so it is done once in this many changes. */
const TRIM_EVERY = 256;

/** The registry holds `after` too, until a later change has it as `before`. */
const weightOf = ({ before }: LoggedChange): number =>
  CHANGE_BYTES + (before ? before.bytes.length + before.memory : 0);

/** What watchers have yet to read. Each change is kept once for them all, under one budget. */
export class ChangeLog {
  readonly #changes = new Map<number, { change: LoggedChange; weight: number }>();
  #start = 0;
  #end = 0;
  #bytes = 0;
  /** Each with the weight of its first matches. The one that has gone longest without reading is first. */
  readonly #readers = new Map<Reader, number>();
  #isWaking = false;

  join(reader: Reader): void {
    reader.position = this.#end;
    this.#readers.set(reader, 0);
  }

  leave(reader: Reader): void {
    this.#bytes -= this.#readers.get(reader) ?? 0;
    reader.first = [];
    this.#readers.delete(reader);
    if (this.#readers.size === 0) this.#trim();
  }

  append(change: LoggedChange): void {
    const weight = weightOf(change);
    this.#changes.set(this.#end++, { change, weight });
    this.#bytes += weight;
    if (this.#end % TRIM_EVERY === 0) this.#trim();
    this.#keepToBudget();
    this.wakeAll();
  }

  setFirst(reader: Reader, matches: Held[]): void {
    if (reader.hasOverflowed) return;
    reader.first = matches.reverse();
    this.#noteReading(reader);
    this.#keepToBudget();
  }

  takeFirst(reader: Reader, mostBytes: number): Held[] {
    const taken: Held[] = [];
    for (let bytes = 0; bytes < mostBytes && reader.first.length > 0; bytes += taken.at(-1)!.bytes.length)
      taken.push(reader.first.pop()!);
    this.#noteReading(reader);
    return taken;
  }

  hasMore(reader: Reader): boolean {
    return !reader.hasOverflowed && reader.position < this.#end;
  }

  /** The reader's next changes, up to `most`, for as long as it has room for another. */
  *read(reader: Reader, most: number, hasRoom: () => boolean): Generator<LoggedChange> {
    for (let count = 0; count < most && hasRoom() && this.hasMore(reader); count++)
      yield this.#changes.get(reader.position++)!.change;
  }

  /** Once for all the changes that come together. */
  wakeAll(): void {
    if (this.#isWaking) return;
    this.#isWaking = true;
    queueMicrotask(() => {
      this.#isWaking = false;
      for (const reader of this.#readers.keys()) reader.wake?.();
    });
  }

  #noteReading(reader: Reader): void {
    const weight = reader.first.length * POINTER_BYTES;
    this.#bytes += weight - this.#readers.get(reader)!;
    this.#readers.delete(reader);
    this.#readers.set(reader, weight);
  }

  #trim(): void {
    let oldest = this.#end;
    for (const { position } of this.#readers.keys()) oldest = Math.min(oldest, position);
    for (; this.#start < oldest; this.#start++) {
      this.#bytes -= this.#changes.get(this.#start)!.weight;
      this.#changes.delete(this.#start);
    }
  }

  /** Gives up on the readers that are furthest behind, and of those first on the one that has been idle longest. */
  #keepToBudget(): void {
    if (this.#bytes <= LIMITS.watchBacklogBytes) return;
    this.#trim();
    const owed = [...this.#readers.keys()].filter((reader) => reader.first.length > 0 || this.hasMore(reader));
    for (const reader of owed.sort((a, b) => a.position - b.position)) {
      if (this.#bytes <= LIMITS.watchBacklogBytes) return;
      reader.hasOverflowed = true;
      reader.wake?.();
      this.leave(reader);
      this.#trim();
    }
  }
}
