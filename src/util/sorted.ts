import btree from 'sorted-btree';
import { inSlices } from './slices.js';

export type Sorted<T> = btree.default<T, undefined>;

/** A set kept in the order of `compare`. An item's sort key must not change while it is inside. */
export function sorted<T>(compare: (a: T, b: T) => number): Sorted<T> {
  return new btree.default<T, undefined>(undefined, compare);
}

/** Sorts without stalling the node, as `Array.sort` would for a long list. Of items that compare as equal, one is kept. */
export async function sortInSlices<T>(items: T[], compare: (a: T, b: T) => number): Promise<T[]> {
  const tree = sorted(compare);
  await inSlices(items, (item) => tree.set(item, undefined));
  return tree.keysArray();
}
