/** Some items and their count, without the cost of collecting them. */
export interface Candidates<T> {
  size: number;
  lists: Iterable<T>[];
}

/** A map from a term to the items that have it. Most terms have one, which is then stored without a set. */
export class Postings<T extends object> {
  readonly #items = new Map<string, T | Set<T>>();

  get isEmpty(): boolean {
    return this.#items.size === 0;
  }

  add(term: string, item: T): void {
    const present = this.#items.get(term);
    if (present instanceof Set) present.add(item);
    else this.#items.set(term, present && present !== item ? new Set([present, item]) : item);
  }

  delete(term: string, item: T): void {
    const present = this.#items.get(term);
    if (present instanceof Set ? present.delete(item) && present.size === 0 : present === item)
      this.#items.delete(term);
  }

  terms(test: (term: string) => boolean = () => true): string[] {
    const terms: string[] = [];
    for (const term of this.#items.keys()) if (test(term)) terms.push(term);
    return terms;
  }

  /** Items with any of the terms. One that has several is listed, and counted, once for each. */
  anyOf(terms: Iterable<string>): Candidates<T> {
    const found: Candidates<T> = { size: 0, lists: [] };
    for (const term of terms) {
      const present = this.#items.get(term);
      if (!present) continue;
      found.size += present instanceof Set ? present.size : 1;
      found.lists.push(present instanceof Set ? present : [present]);
    }
    return found;
  }
}
