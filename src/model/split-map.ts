const PARTS = 16;

/** It need not spread keys evenly or withstand chosen ones: at worst they share one part, which is an ordinary map. */
function partOf(key: string | number): number {
  if (typeof key === 'number') return key % PARTS;
  return (key.charCodeAt(key.length - 1) + 3 * key.charCodeAt(key.length >> 1)) & (PARTS - 1);
}

/**
 * A map, in no set order, that grows a part at a time. A `Map` rehashes all that it holds each time it doubles, and
 * maps with an entry for every service all do so at the same one, which at 65,536 would stall a node.
 */
export class SplitMap<Key extends string | number, Value> {
  readonly #parts: (Map<Key, Value> | undefined)[] = [];
  size = 0;

  get(key: Key): Value | undefined {
    return this.#parts[partOf(key)]?.get(key);
  }

  set(key: Key, value: Value): void {
    const part = (this.#parts[partOf(key)] ??= new Map());
    this.size -= part.size;
    this.size += part.set(key, value).size;
  }

  delete(key: Key): void {
    if (this.#parts[partOf(key)]?.delete(key)) this.size--;
  }

  clear(): void {
    this.#parts.length = this.size = 0;
  }

  forEach(visit: (value: Value, key: Key) => void): void {
    for (const part of this.#parts) part?.forEach(visit);
  }
}
