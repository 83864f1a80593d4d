/** Some items and their count, without the cost of collecting them. Removed items may be among them. */
export interface Candidates<T> {
  size: number;
  lists: Iterable<T>[];
}

class List<T> {
  removed = 0;
  constructor(public items: T[]) {}
}

/**
 * A map from a term to the items that have it. Lists are arrays, which take a quarter of the memory of sets: a removed
 * item is marked, and stays until half of its list has gone. Most terms have one item, which then needs no list.
 */
export class Postings<T extends { readonly removed: boolean }> {
  readonly #items = new Map<string, T | List<T>>();

  get isEmpty(): boolean {
    return this.#items.size === 0;
  }

  add(term: string, item: T): void {
    const present = this.#items.get(term);
    if (present instanceof List) present.items.push(item);
    else this.#items.set(term, present ? new List([present, item]) : item);
  }

  /** Call it once for each `add`, after marking the item. */
  delete(term: string): void {
    const present = this.#items.get(term);
    if (present instanceof List && 2 * ++present.removed < present.items.length) return;
    const items = (present instanceof List ? present.items : present ? [present] : []).filter(
      ({ removed }) => !removed,
    );
    if (items.length === 0) this.#items.delete(term);
    else this.#items.set(term, items.length === 1 ? items[0]! : new List(items));
  }

  terms(test: (term: string) => boolean = () => true): string[] {
    const terms: string[] = [];
    for (const term of this.#items.keys()) if (test(term)) terms.push(term);
    return terms;
  }

  /** The items of whichever term has fewest, among which are all that have every term. */
  rarestOf(terms: string[]): Candidates<T> {
    const sizeOf = (term: string): number => {
      const present = this.#items.get(term);
      return present instanceof List ? present.items.length : present ? 1 : 0;
    };
    const sizes = terms.map(sizeOf);
    return this.anyOf([terms[sizes.indexOf(Math.min(...sizes))]!]);
  }

  /** Items with any of the terms. One that has several is listed, and counted, once for each. */
  anyOf(terms: Iterable<string>): Candidates<T> {
    const found: Candidates<T> = { size: 0, lists: [] };
    for (const term of terms) {
      const present = this.#items.get(term);
      if (!present) continue;
      const items = present instanceof List ? present.items : [present];
      found.size += items.length;
      found.lists.push(items);
    }
    return found;
  }
}
