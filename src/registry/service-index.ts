import { compareServices, matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import { sorted } from '../util/sorted.js';
import { dnsLabel, fold } from '../util/text.js';
import type { Held, Holding } from './holding.js';
import { Postings } from './postings.js';
import { SHORT_SCAN, scan } from './scan.js';

/** Sorting a candidate costs about as much as passing over this many in the ordered list. */
const SORT_COST = 12;
const MOST_NAMES_IN_ONE_TURN = 32_768;

/** Collections that between them hold every match of a filter. */
type Cover = { size: number; values(): Iterable<Held> }[];

const sizeOf = (cover: Cover): number => cover.reduce((sum, { size }) => sum + size, 0);

/** The one literal tag of a query that has no other filter with an index. */
function onlyIndexedTag({ tags = [], id, name, provider }: ServiceQuery): string | undefined {
  const [tag] = tags;
  return tags.length === 1 && !tag!.includes('*') && (id ?? name ?? provider) === undefined ? tag : undefined;
}

/** Finds services by ID, whole name, tag or provider without looking at the others. Any other filter passes over them all. */
export class ServiceIndex {
  readonly #ordered = sorted<Held>(compareServices);
  readonly #ids = new Postings<Held>();
  readonly #names = new Postings<Held>();
  /** Only for names that are not their own DNS label. */
  readonly #labels = new Postings<Held>();
  readonly #tags = new Postings<Held>();
  /** Collections that lookups have sorted, until the next change. Sorting is most of what a lookup by tag costs. */
  #sorted?: WeakMap<object, Held[]>;

  get size(): number {
    return this.#ordered.size;
  }

  add(held: Held): void {
    this.#ordered.set(held, undefined);
    this.#post('add', held);
  }

  delete(held: Held): void {
    this.#ordered.delete(held);
    this.#post('delete', held);
  }

  /** The matches that pass `accept`, in order and up to the limit. `provider` is the holding that the query names. */
  find(query: ServiceQuery, accept: (held: Held) => boolean, provider?: Holding): Held[] {
    const matches = matcher(query);
    const found: Held[] = [];
    for (const held of this.candidates(query, provider)) {
      if (found.length === query.limit) break;
      if (matches(held) && accept(held)) found.push(held);
    }
    return found;
  }

  /** The same without stalling the node, over the services that were held as the pass began. */
  findInSlices(
    query: ServiceQuery,
    accept: (held: Held) => boolean,
    provider?: Holding,
    signal?: AbortSignal,
  ): Promise<Held[]> {
    const { text, limit } = query;
    const ranked = async (found: Held[]): Promise<Held[]> =>
      (await (await import('./ranking.js')).rank(text!, found)).slice(0, limit);
    const size = this.countCandidates(query, provider);
    // Where the tag's own services are the candidates, they need not be tested for it again.
    const tag = size <= SHORT_SCAN ? onlyIndexedTag(query) : undefined;
    return scan({
      query: tag === undefined ? query : { ...query, tags: undefined },
      size,
      candidates: () => (tag === undefined ? this.candidates(query, provider) : this.#inOrder(this.#tags.get(tag))),
      pick: (held, matches) => (matches(held) && accept(held) ? held : undefined),
      ...(text === undefined ? { limit } : { finish: ranked }),
      signal,
    });
  }

  countCandidates(query: ServiceQuery, provider?: Holding): number {
    return Math.min(this.size, ...this.#covers(query, provider).map(sizeOf));
  }

  /** Services among which are all the matches, in the order of results: those with the whole name come first. */
  *candidates(query: ServiceQuery, provider?: Holding): Generator<Held, void> {
    const ordered = this.#narrowed(query, provider);
    const name = query.name && !query.exact ? fold(query.name) : undefined;
    for (const held of name ? this.#narrowed({ name, exact: true }) : []) if (held.foldedName === name) yield held;
    for (const held of ordered) if (held.foldedName !== name) yield held;
  }

  withDnsLabel(label: string): Held[] {
    return [...this.#names.get(label), ...this.#labels.get(label)];
  }

  tags(): Iterable<string> {
    return this.#tags.terms();
  }

  #post(action: 'add' | 'delete', held: Held): void {
    this.#sorted = undefined;
    this.#ids[action](held.id, held);
    this.#names[action](held.foldedName, held);
    const label = dnsLabel(held.name);
    if (label !== held.foldedName) this.#labels[action](label, held);
    for (const tag of held.tags) this.#tags[action](tag, held);
  }

  /** The fewest candidates, sorted, where that is quicker than to pass over everything. Later changes leave it as it is. */
  #narrowed(query: ServiceQuery, provider?: Holding): Iterable<Held> {
    const covers = [...this.#covers(query, provider), ...this.#coverByPartOfName(query)];
    const [fewest] = covers.sort((a, b) => sizeOf(a) - sizeOf(b));
    // A clone shares the tree's nodes until they change.
    if (!fewest || sizeOf(fewest) * SORT_COST > this.size) return this.#ordered.clone().keys();
    if (fewest.length === 1) return this.#inOrder(fewest[0]!);
    return [...new Set(fewest.flatMap((each) => [...each.values()]))].sort(compareServices);
  }

  #inOrder(collection: Cover[number]): Iterable<Held> {
    if (collection.size <= 1) return [...collection.values()];
    this.#sorted ??= new WeakMap();
    if (!this.#sorted.has(collection)) this.#sorted.set(collection, [...collection.values()].sort(compareServices));
    return this.#sorted.get(collection)!;
  }

  /** To look through the names is many times quicker than to look through the services. */
  #coverByPartOfName({ name, exact }: ServiceQuery): Cover[] {
    if (!name || exact || this.#names.size > MOST_NAMES_IN_ONE_TURN) return [];
    const part = fold(name);
    const cover: Cover = [];
    for (const each of this.#names.terms()) if (each.includes(part)) cover.push(this.#names.get(each));
    return [cover];
  }

  #covers(
    { id, name, exact, tags = [], allTags, provider: key }: ServiceQuery,
    provider: Holding | undefined,
  ): Cover[] {
    const covers: Cover[] = [];
    if (id) covers.push([this.#ids.get(id)]);
    if (exact && name !== undefined) covers.push([this.#names.get(fold(name))]);
    if (key) covers.push(provider ? [provider.services] : []);
    const literal = tags.filter((tag) => !tag.includes('*')).map((tag) => this.#tags.get(tag));
    if (allTags) covers.push(...literal.map((each) => [each]));
    else if (tags.length > 0 && literal.length === tags.length) covers.push(literal);
    return covers;
  }
}
