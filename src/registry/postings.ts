import { SplitMap } from '../model/split-map.js';

/** Some items and their count, without the cost of collecting them. Removed items may be among them. */
export interface Candidates<T> {
  size: number;
  lists: Iterable<T>[];
}

/** Lists up to this long are compared with each other, which is quicker than looking at their items. */
const SHORT_LIST = 64;

let listsMade = 0;

class List<T> {
  removed = 0;
  /** In 32nds: about half. If all lists had the same, a large purge would sweep them all at one moment. */
  readonly sweptAt = 10 + (listsMade++ % 13);
  constructor(public items: T[]) {}
}

/**
 * A map from a term to the items that have it. Lists are arrays, which take a quarter of the memory of sets: a removed
 * item is marked, and stays until about half of its list has gone. Most terms have one item, which then needs no list.
 */
export class Postings<T extends { readonly removed: boolean }, Term extends string | number = string> {
  readonly #items = new SplitMap<Term, T | List<T>>();

  get isEmpty(): boolean {
    return this.#items.size === 0;
  }

  add(term: Term, item: T): void {
    const present = this.#items.get(term);
    if (present instanceof List) present.items.push(item);
    else this.#items.set(term, present ? new List([present, item]) : item);
  }

  /** Call it once for each `add`, after marking the item. */
  delete(term: Term): void {
    const present = this.#items.get(term);
    if (present instanceof List && 32 * ++present.removed < present.sweptAt * present.items.length) return;
    const items = this.#itemsOf(term).filter(({ removed }) => !removed);
    if (items.length === 0) this.#items.delete(term);
    else this.#items.set(term, items.length === 1 ? items[0]! : new List(items));
  }

  terms(test: (term: Term) => boolean = () => true): Term[] {
    const terms: Term[] = [];
    this.#items.forEach((_, term) => test(term) && terms.push(term));
    return terms;
  }

  /** A few items, among which are all that have every term. */
  narrowedBy(terms: Term[]): Candidates<T> {
    let fewest: T[] | undefined;
    for (const term of terms) {
      const items = this.#itemsOf(term);
      if (fewest && Math.max(fewest.length, items.length) <= SHORT_LIST)
        fewest = fewest.filter((item) => items.includes(item));
      else if (!fewest || items.length < fewest.length) fewest = items;
      if (fewest.length <= 1) break;
    }
    return { size: fewest?.length ?? 0, lists: [fewest ?? []] };
  }

  /** Items with any of the terms. One that has several is listed, and counted, once for each. */
  anyOf(terms: Iterable<Term>): Candidates<T> {
    const found: Candidates<T> = { size: 0, lists: [] };
    for (const term of terms) {
      const items = this.#itemsOf(term);
      found.size += items.length;
      found.lists.push(items);
    }
    return found;
  }

  #itemsOf(term: Term): T[] {
    const present = this.#items.get(term);
    return present instanceof List ? present.items : present ? [present] : [];
  }
}
