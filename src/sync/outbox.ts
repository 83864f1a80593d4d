import { joinJson } from '../util/slices.js';
import type { Entry, Holding } from '../registry/holding.js';
import { sumsOf } from './digest.js';
import { MAX_BUCKETS, PROVIDERS_PER_FRAME, RECORDS_PER_FRAME, type Frame } from './frames.js';

const RECORD_BYTES_PER_FRAME = 96 * 1024;
/** A waiting frame takes about as much memory as this many waiting records. */
const FRAME_WEIGHT = 16;

/** Slots whose records are yet to be sent. They are read when their turn comes, so a slow peer gets only the newest. */
interface Batch {
  holding: Holding;
  slots: string[];
  next: number;
}

export interface OutboxContext {
  now(): number;
  random(): number;
  mayRead(holding: Holding): boolean;
  isTrusted(): boolean;
  /** There is something to send. */
  wake(): void;
}

function weightOf(frame: Frame): number {
  if (frame.kind === 'credentials') return FRAME_WEIGHT + frame.credentials.length;
  if (frame.kind === 'have') return FRAME_WEIGHT * (1 + frame.have.length);
  return FRAME_WEIGHT * (1 + (frame.kind === 'done' ? frame.done.length + frame.refine.length : 0));
}

function recordsFrame(entries: Entry[], more: number): Buffer {
  const records = entries.filter(({ note }) => !note).map(({ bytes }) => bytes);
  const notes = entries.filter(({ note }) => note).map(({ bytes }) => bytes.toString());
  const tail = `]${notes.length > 0 ? `,"notes":[${notes.join()}]` : ''}${more > 0 ? `,"more":${more}` : ''}}`;
  return joinJson('{"kind":"records","records":[', records, tail);
}

function take<K, V>(map: Map<K, V>, weigh: (value: V) => number = () => 0): [K, V][] {
  const taken: [K, V][] = [];
  let weight = 0;
  for (const pair of map) {
    taken.push(pair);
    map.delete(pair[0]);
    weight += weigh(pair[1]);
    if (taken.length === PROVIDERS_PER_FRAME || weight >= MAX_BUCKETS) break;
  }
  return taken;
}

/**
 * What is waiting to go to one peer. The transport takes frames only as fast as the peer reads them, and meanwhile
 * later news about a provider replaces earlier news.
 */
export class Outbox {
  readonly #urgent: Frame[] = [];
  readonly #acks: Frame[] = [];
  readonly #routes = new Map<string, number | null>();
  readonly #follows = new Map<string, boolean>();
  readonly #digests = new Map<Holding, number>();
  /** Records, and the frames that must stay in order with them. */
  readonly #queue: (Batch | Frame)[] = [];
  #queuedSlots = 0;
  #framesWeight = 0;

  constructor(private readonly context: OutboxContext) {}

  /** The memory that it takes, counted in waiting records. What it says of each provider is bounded already. */
  get weight(): number {
    return this.#queuedSlots + this.#framesWeight;
  }

  /** Goes ahead of everything else. */
  urgent(frame: Frame): void {
    this.#add(this.#urgent, frame);
  }

  /** Goes after what the peer's earlier frames caused to be said about providers, but ahead of any records. */
  ack(frame: Frame): void {
    this.#add(this.#acks, frame);
  }

  /** Goes after everything that is waiting now. */
  inOrder(frame: Frame): void {
    this.#add(this.#queue, frame);
  }

  route(key: string, hops: number | null): void {
    this.#routes.set(key, hops);
    this.context.wake();
  }

  follow(key: string, follow: boolean): void {
    this.#follows.set(key, follow);
    this.context.wake();
  }

  digest(holding: Holding, buckets: number): void {
    this.#digests.set(holding, buckets);
    this.context.wake();
  }

  record(holding: Holding, slot: string): void {
    const last = this.#queue.at(-1);
    if (last && 'slots' in last && last.holding === holding && last.next === 0) last.slots.push(slot);
    else this.#queue.push({ holding, slots: [slot], next: 0 });
    this.#queuedSlots++;
    this.context.wake();
  }

  next(): Buffer | undefined {
    const frame = this.#shift(this.#urgent) ?? this.#nextAboutProviders() ?? this.#shift(this.#acks);
    if (frame) return Buffer.from(JSON.stringify(frame));
    const records = this.#nextRecords();
    if (records.length > 0) return recordsFrame(records, this.#queuedSlots);
    const queued = this.#shift(this.#queue as Frame[]);
    return queued && Buffer.from(JSON.stringify(queued));
  }

  #add(lane: (Batch | Frame)[], frame: Frame): void {
    lane.push(frame);
    this.#framesWeight += weightOf(frame);
    this.context.wake();
  }

  #shift(lane: Frame[]): Frame | undefined {
    const frame = lane.shift();
    if (frame) this.#framesWeight -= weightOf(frame);
    return frame;
  }

  #nextAboutProviders(): Frame | undefined {
    if (this.#routes.size > 0) return { kind: 'routes', routes: take(this.#routes) };
    if (this.#follows.size > 0) return { kind: 'follow', follow: take(this.#follows) };
    if (this.#digests.size === 0) return undefined;
    const salt = (this.context.random() * 2 ** 32) | 0;
    const now = this.context.now();
    const sums = take(this.#digests, (buckets) => buckets).map(([holding, buckets]): [string, number[]] => [
      holding.key,
      sumsOf(holding, now, salt, buckets),
    ]);
    return { kind: 'digest', salt, sums };
  }

  /** Empty only when the queue is, or has a frame at its head. */
  #nextRecords(): Entry[] {
    const records: Entry[] = [];
    const now = this.context.now();
    let bytes = 0;
    for (let batch = this.#queue[0]; batch && 'slots' in batch; batch = this.#queue[0]) {
      const readable = this.context.mayRead(batch.holding);
      while (batch.next < batch.slots.length) {
        if (bytes >= RECORD_BYTES_PER_FRAME || records.length === RECORDS_PER_FRAME) return records;
        const entry = batch.holding.entryAt(batch.slots[batch.next++]!, now);
        this.#queuedSlots--;
        if (!entry || !readable || (entry.note?.private && !this.context.isTrusted())) continue;
        records.push(entry);
        bytes += entry.bytes.length;
      }
      this.#queue.shift();
    }
    return records;
  }
}
