import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS = 6;

/** Visits every item, letting the event loop run every few milliseconds so that big jobs never stall a node. */
export async function inSlices<T>(items: Iterable<T>, visit: (item: T, index: number) => void): Promise<void> {
  let index = 0;
  let sliceEnds = performance.now() + SLICE_MS;
  for (const item of items) {
    visit(item, index++);
    if (index % 16 === 0 && performance.now() > sliceEnds) {
      await nextTurn();
      sliceEnds = performance.now() + SLICE_MS;
    }
  }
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

/** Hands on the items that arrive in one turn of the event loop together, one batch at a time. */
export class Batcher<T> {
  /** Settles once all that has been added is handled. */
  done = Promise.resolve();
  readonly #waiting: T[] = [];

  constructor(
    private readonly most: number,
    private readonly handle: (batch: T[]) => Promise<void>,
  ) {}

  /** Resolves when there is room for more. */
  async add(items: T[]): Promise<void> {
    if (this.#waiting.length === 0 && items.length > 0) {
      this.done = this.done.then(() => nextTurn()).then(() => this.handle(this.#waiting.splice(0)));
      // A failure is for whoever next waits on it.
      this.done.catch(() => undefined);
    }
    if (this.#waiting.push(...items) >= this.most) await this.done;
  }
}

const COMMA = 0x2c;

/** Joins already serialised JSON values with commas, between an opening and a closing text. */
export function joinJson(open: string, values: readonly Uint8Array[], close: string): Buffer {
  const size = values.reduce((sum, value) => sum + value.length + 1, Buffer.byteLength(open + close));
  const joined = Buffer.allocUnsafe(size);
  let offset = joined.write(open);
  values.forEach((value, index) => {
    if (index > 0) joined[offset++] = COMMA;
    joined.set(value, offset);
    offset += value.length;
  });
  return joined.subarray(0, offset + joined.write(close, offset));
}
