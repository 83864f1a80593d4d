/** A map from a term to the items that have it. Most terms have one item, and a set for each would double the index. */
export class Postings<T extends object> {
  readonly #items = new Map<string, T | Set<T>>();

  /** How many terms there are. */
  get size(): number {
    return this.#items.size;
  }

  add(term: string, item: T): void {
    const present = this.#items.get(term);
    if (present instanceof Set) present.add(item);
    else this.#items.set(term, present ? new Set([present, item]) : item);
  }

  delete(term: string, item: T): void {
    const present = this.#items.get(term);
    if (present instanceof Set) present.delete(item);
    if (present === item || this.get(term).size === 0) this.#items.delete(term);
  }

  get(term: string): ReadonlySet<T> {
    const present = this.#items.get(term);
    return present instanceof Set ? present : new Set(present && [present]);
  }

  terms(): IterableIterator<string> {
    return this.#items.keys();
  }
}
