import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS = 6;

/** All jobs share one slice in each turn of the event loop, so that a thousand of them stall a node no more than one. */
let sliceEnds: number | undefined;
const waiting: (() => void)[] = [];

async function shareSlices(): Promise<void> {
  do {
    await nextTurn();
    sliceEnds = performance.now() + SLICE_MS;
    while (waiting.length > 0 && performance.now() < sliceEnds) {
      waiting.shift()!();
      // The job runs here, until it ends or the slice does.
      await Promise.resolve();
    }
  } while (waiting.length > 0);
  sliceEnds = undefined;
}

function isSliceSpent(): boolean {
  const now = performance.now();
  if (sliceEnds !== undefined) return now > sliceEnds;
  sliceEnds = now + SLICE_MS;
  void shareSlices();
  return false;
}

function nextSlice(): Promise<void> {
  return new Promise((resolve) => waiting.push(resolve));
}

/** Does a short job now, or in a later turn if other jobs have used up this one. */
export async function paced<T>(job: () => T): Promise<Awaited<T>> {
  if (isSliceSpent()) await nextSlice();
  return await job();
}

/** Visits every item, letting the event loop run every few milliseconds so that big jobs never stall a node. */
export async function inSlices<T>(items: Iterable<T>, visit: (item: T, index: number) => void): Promise<void> {
  let index = 0;
  for (const item of items) {
    visit(item, index++);
    if (index > 1 && isSliceSpent()) await nextSlice();
  }
}

/** The same for a job that goes in steps, each of which returns whether there is another. */
export async function repeatInSlices(step: () => boolean): Promise<void> {
  while (step()) if (isSliceSpent()) await nextSlice();
}

export async function mapInSlices<T, U>(items: Iterable<T>, map: (item: T, index: number) => U): Promise<U[]> {
  const results: U[] = [];
  await inSlices(items, (item, index) => results.push(map(item, index)));
  return results;
}

/** Groups items so that each group but the last has just reached `size`, by `weigh` or else by count. */
export function* batches<T>(items: Iterable<T>, size: number, weigh: (item: T) => number = () => 1): Generator<T[]> {
  let batch: T[] = [];
  let weight = 0;
  for (const item of items) {
    batch.push(item);
    weight += weigh(item);
    if (weight < size) continue;
    yield batch;
    batch = [];
    weight = 0;
  }
  if (batch.length > 0) yield batch;
}

const COMMA = 0x2c;

/** Joins already serialised JSON values with commas, between an opening and a closing text. */
export function joinJson(open: string, values: readonly Uint8Array[], close: string): Buffer {
  const inside = values.reduce((size, { length }) => size + length, Math.max(0, values.length - 1));
  const joined = Buffer.allocUnsafe(Buffer.byteLength(open) + inside + Buffer.byteLength(close));
  let at = joined.write(open);
  values.forEach((value, index) => {
    if (index > 0) joined[at++] = COMMA;
    joined.set(value, at);
    at += value.length;
  });
  joined.write(close, at);
  return joined;
}
