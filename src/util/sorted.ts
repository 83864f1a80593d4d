import btree from 'sorted-btree';

export type Sorted<T> = btree.default<T, undefined>;

/** A set kept in the order of `compare`. An item's sort key must not change while it is inside. */
export function sorted<T>(compare: (a: T, b: T) => number): Sorted<T> {
  return new btree.default<T, undefined>(undefined, compare);
}
