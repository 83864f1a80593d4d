import { compareServices, matcher } from '../model/query.js';
import { tagTest } from '../model/tags.js';
import { inSlices } from '../util/slices.js';
import { dnsLabel, fold } from '../util/text.js';
import type { ServiceQuery } from '../model/types.js';
import { GRAM, gramTest, gramsOf } from './grams.js';
import type { Held, Holding } from './holding.js';
import { Postings, type Candidates } from './postings.js';
import { sorted } from '../util/sorted.js';

/** Sorting a candidate costs about as much as passing over this many in the ordered list. */
const SORT_COST = 12;
/** A pass over this many takes a few milliseconds. */
const SHORT_PASS = 16_384;

/** Finds services by ID, tag, part of the name or metadata without looking at the others. */
export class ServiceIndex {
  readonly #ordered = sorted<Held>(compareServices);
  readonly #ids = new Postings<Held>();
  readonly #labels = new Postings<Held>();
  readonly #tags = new Postings<Held>();
  readonly #grams = new Postings<Held, number>();
  readonly #metadata = new Map<string, Postings<Held>>();

  get size(): number {
    return this.#ordered.size;
  }

  add(held: Held): void {
    this.#ordered.set(held, undefined);
    this.#post('add', held);
  }

  delete(held: Held): void {
    held.removed = true;
    this.#ordered.delete(held);
    this.#post('delete', held);
  }

  /** The matches that pass `accept`, in order and up to the limit. `provider` is the holding that the query names. */
  find(query: ServiceQuery, accept: (held: Held) => boolean, provider?: Holding): Held[] {
    return this.#collect(query, accept, this.#narrowed(query, provider));
  }

  /** The same, but a long pass is made in slices, over the services that were held as it began. */
  findInSlices(query: ServiceQuery, accept: (held: Held) => boolean, provider?: Holding): Held[] | Promise<Held[]> {
    const fewest = this.#narrowed(query, provider);
    if (fewest || Math.min(this.size, query.limit ?? Infinity) <= SHORT_PASS)
      return this.#collect(query, accept, fewest);
    const matches = matcher(query);
    const found: Held[] = [];
    // A clone shares the tree's nodes until they change.
    return inSlices(this.#ordered.clone().keys(), (held) => matches(held) && accept(held) && found.push(held)).then(
      () => found.slice(0, query.limit),
    );
  }

  withDnsLabel(label: string): Held[] {
    return [...(this.#labels.anyOf([label]).lists[0] ?? [])].filter(({ removed }) => !removed);
  }

  tags(): string[] {
    return this.#tags.terms();
  }

  #collect(query: ServiceQuery, accept: (held: Held) => boolean, fewest: Candidates<Held> | undefined): Held[] {
    const matches = matcher(query);
    const limit = query.limit ?? Infinity;
    const found: Held[] = [];
    if (fewest) {
      for (const list of fewest.lists)
        for (const held of list) if (!held.removed && matches(held) && accept(held)) found.push(held);
      return found
        .sort(compareServices)
        .filter((held, index) => held !== found[index - 1])
        .slice(0, limit);
    }
    for (const held of this.#ordered.keys()) {
      if (found.length >= limit) break;
      if (matches(held) && accept(held)) found.push(held);
    }
    return found;
  }

  #post(action: 'add' | 'delete', held: Held): void {
    this.#ids[action](held.id, held);
    this.#labels[action](dnsLabel(held.name), held);
    for (const tag of held.tags) this.#tags[action](tag, held);
    for (const gram of gramsOf(held.foldedName)) this.#grams[action](gram, held);
    for (const [key, value] of Object.entries(held.metadata)) {
      const values = this.#metadata.get(key) ?? new Postings<Held>();
      values[action](value, held);
      if (values.isEmpty) this.#metadata.delete(key);
      else this.#metadata.set(key, values);
    }
  }

  /** The fewest candidates, if it is quicker to sort those than to pass over everything. */
  #narrowed(query: ServiceQuery, provider: Holding | undefined): Candidates<Held> | undefined {
    const options = this.#candidates(query);
    if (query.provider)
      options.push({ size: provider?.services.size ?? 0, lists: provider ? [provider.services.values()] : [] });
    const fewest = options.reduce<Candidates<Held> | undefined>(
      (best, each) => (best && best.size <= each.size ? best : each),
      undefined,
    );
    return fewest && fewest.size * SORT_COST <= this.size ? fewest : undefined;
  }

  /** For each filter, a set that holds all of its matches. */
  #candidates({ id, tags = [], allTags, name, metadata = {} }: ServiceQuery): Candidates<Held>[] {
    const options: Candidates<Held>[] = [];
    if (id) options.push(this.#ids.anyOf([id]));

    const spellings = tags.map((pattern) => (pattern.includes('*') ? this.#tags.terms(tagTest(pattern)) : [pattern]));
    for (const terms of allTags || tags.length === 0 ? spellings : [spellings.flat()])
      options.push(this.#tags.anyOf(terms));

    const part = fold(name ?? '');
    if (part.length >= GRAM) options.push(this.#grams.narrowedBy(gramsOf(part)));
    else if (part) options.push(this.#grams.anyOf(this.#grams.terms(gramTest(part))));

    for (const [key, value] of Object.entries(metadata)) {
      const values = this.#metadata.get(key) ?? new Postings<Held>();
      options.push(values.anyOf(value === null ? values.terms() : [value]));
    }
    return options;
  }
}
