export interface Collection<T> {
  readonly size: number;
  values(): Iterable<T>;
}

/** A map from a term to the items that have it. Most terms have one item, and a set for each would double the index. */
export class Postings<T extends object> {
  readonly #items = new Map<string, T | Set<T>>();
  /** The length of all the terms together. */
  characters = 0;

  /** Returns whether the term lacked the item. */
  add(term: string, item: T): boolean {
    const present = this.#items.get(term);
    if (present instanceof Set) return present.size < present.add(item).size;
    if (present === item) return false;
    if (!present) this.characters += term.length;
    this.#items.set(term, present ? new Set([present, item]) : item);
    return true;
  }

  /** Returns whether the term had the item. */
  delete(term: string, item: T): boolean {
    const present = this.#items.get(term);
    const had = present instanceof Set ? present.delete(item) : present === item;
    if (!had || (present instanceof Set && present.size > 0)) return had;
    this.#items.delete(term);
    this.characters -= term.length;
    return true;
  }

  get(term: string): ReadonlySet<T> {
    const present = this.#items.get(term);
    return present instanceof Set ? present : new Set(present && [present]);
  }

  terms(): IterableIterator<string> {
    return this.#items.keys();
  }
}
