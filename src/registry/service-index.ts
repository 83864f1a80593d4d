import { compareServices, matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import { sorted } from '../util/sorted.js';
import { dnsLabel, fold } from '../util/text.js';
import type { Held, Holding } from './holding.js';
import { MetadataIndex } from './metadata-index.js';
import { Postings, type Collection } from './postings.js';
import { isBrief, SHORT_SCAN, scan } from './scan.js';

/** Sorting a candidate costs about as much as passing over this many in the ordered list. */
const SORT_COST = 12;
/** Names of this length together can be looked through in one turn. */
const MOST_CHARACTERS = 8_000_000;

/** Collections that between them hold every match of a filter. */
type Cover = Collection<Held>[];

const sizeOf = (cover: Cover): number => cover.reduce((sum, { size }) => sum + size, 0);

/** The one literal tag of a query that has no other filter with an index. */
function onlyIndexedTag({ tags = [], id, name, provider, metadata }: ServiceQuery): string | undefined {
  const [tag] = tags;
  return tags.length === 1 && !tag!.includes('*') && (id ?? name ?? provider ?? metadata) === undefined
    ? tag
    : undefined;
}

function matchesAmong(candidates: Iterable<Held>, query: ServiceQuery, accept: (held: Held) => boolean): Held[] {
  const matches = matcher(query);
  const found: Held[] = [];
  for (const held of candidates) {
    if (found.length === query.limit) break;
    if (matches(held) && accept(held)) found.push(held);
  }
  return found;
}

function* wholeNameFirst(name: string, named: Iterable<Held>, ordered: Iterable<Held>): Generator<Held, void> {
  for (const held of named) if (held.foldedName === name) yield held;
  for (const held of ordered) if (held.foldedName !== name) yield held;
}

/** Finds services by ID, name, tag, provider or metadata without looking at the others. Any other filter passes over them all. */
export class ServiceIndex {
  readonly #ordered = sorted<Held>(compareServices);
  readonly #ids = new Postings<Held>();
  readonly #names = new Postings<Held>();
  /** Only for names that are not their own DNS label. */
  readonly #labels = new Postings<Held>();
  readonly #tags = new Postings<Held>();
  readonly #metadata = new MetadataIndex();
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
    return matchesAmong(this.candidates(query, provider), query, accept);
  }

  /** The same without stalling the node, over the services that were held as the pass began. */
  findInSlices(
    query: ServiceQuery,
    accept: (held: Held) => boolean,
    provider?: Holding,
    signal?: AbortSignal,
  ): Promise<Held[]> {
    // The commonest lookup, of a name with a few instances, is over sooner than it could be planned.
    const named = query.exact && query.name !== undefined ? this.#names.get(fold(query.name)) : undefined;
    if (named && isBrief(query, named.size)) return Promise.resolve(matchesAmong(this.#inOrder(named), query, accept));
    const size = this.countCandidates(query, provider);
    const key = size > SHORT_SCAN ? this.#metadata.nextToBuild(Object.keys(query.metadata ?? {})) : undefined;
    if (key === undefined) return this.#search(query, size, accept, provider, signal);
    return this.#metadata
      .build(key, this.size, () => this.#everything(), signal)
      .then(() => this.#search(query, this.countCandidates(query, provider), accept, provider, signal));
  }

  #search(
    query: ServiceQuery,
    size: number,
    accept: (held: Held) => boolean,
    provider?: Holding,
    signal?: AbortSignal,
  ): Promise<Held[]> {
    const { text, limit } = query;
    const ranked = async (found: Held[]): Promise<Held[]> =>
      (await (await import('./ranking.js')).rank(text!, found)).slice(0, limit);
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
  candidates(query: ServiceQuery, provider?: Holding): Iterable<Held> {
    const ordered = this.#narrowed(query, provider);
    if (!query.name || query.exact) return ordered;
    return wholeNameFirst(fold(query.name), this.#narrowed({ name: query.name, exact: true }), ordered);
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
    this.#metadata.post(action, held);
  }

  /** In order. A clone shares the tree's nodes until they change. */
  #everything(): Iterable<Held> {
    return this.#ordered.clone().keys();
  }

  /** The fewest candidates, sorted, where that is quicker than to pass over everything. Later changes leave it as it is. */
  #narrowed(query: ServiceQuery, provider?: Holding): Iterable<Held> {
    const [indexed] = this.#covers(query, provider).sort((a, b) => sizeOf(a) - sizeOf(b));
    const most = Math.min(this.size / SORT_COST, indexed ? sizeOf(indexed) : Infinity);
    const isNarrow = indexed && sizeOf(indexed) <= Math.min(most, SHORT_SCAN);
    const fewest = isNarrow ? indexed : (this.#coverByPartOfName(query, most) ?? indexed);
    if (!fewest || sizeOf(fewest) > most) return this.#everything();
    if (fewest.length === 1) return this.#inOrder(fewest[0]!);
    return [...new Set(fewest.flatMap((each) => [...each.values()]))].sort(compareServices);
  }

  #inOrder(collection: Collection<Held>): Iterable<Held> {
    if (collection.size <= 1) return [...collection.values()];
    this.#sorted ??= new WeakMap();
    return this.#sorted.getOrInsertComputed(collection, () => [...collection.values()].sort(compareServices));
  }

  /** To look through the names is many times quicker than to look through the services. It gives up past `most`. */
  #coverByPartOfName({ name, exact }: ServiceQuery, most: number): Cover | undefined {
    if (!name || exact || this.#names.characters > MOST_CHARACTERS) return undefined;
    const part = fold(name);
    const cover: Cover = [];
    let size = 0;
    for (const each of this.#names.terms()) {
      if (!each.includes(part)) continue;
      const named = this.#names.get(each);
      size += named.size;
      if (size > most) return undefined;
      cover.push(named);
    }
    return cover;
  }

  #covers(
    { id, name, exact, tags = [], allTags, metadata = {}, provider: key }: ServiceQuery,
    provider: Holding | undefined,
  ): Cover[] {
    const covers: Cover[] = [];
    if (id) covers.push([this.#ids.get(id)]);
    if (exact && name !== undefined) covers.push([this.#names.get(fold(name))]);
    if (key) covers.push(provider ? [provider.services] : []);
    for (const pair of Object.entries(metadata)) {
      const having = this.#metadata.get(...pair);
      if (having) covers.push([having]);
    }
    const literal = tags.filter((tag) => !tag.includes('*')).map((tag) => this.#tags.get(tag));
    if (allTags) covers.push(...literal.map((each) => [each]));
    else if (tags.length > 0 && literal.length === tags.length) covers.push(literal);
    return covers;
  }
}
