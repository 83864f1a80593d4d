import { compareServices, matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import { inSlices } from '../util/slices.js';
import { sorted } from '../util/sorted.js';
import { dnsLabel } from '../util/text.js';
import type { Held, Holding } from './holding.js';
import { Postings } from './postings.js';

/** Sorting a candidate costs about as much as passing over this many in the ordered list. */
const SORT_COST = 12;

/** Collections that between them hold every match of a filter. */
type Cover = { size: number; values(): Iterable<Held> }[];

const sizeOf = (cover: Cover): number => cover.reduce((sum, { size }) => sum + size, 0);

/** Finds services by ID, tag or provider without looking at the others. Any other filter passes over them all. */
export class ServiceIndex {
  readonly #ordered = sorted<Held>(compareServices);
  readonly #ids = new Postings<Held>();
  readonly #labels = new Postings<Held>();
  readonly #tags = new Postings<Held>();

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
    for (const held of this.#candidates(query, provider, found)) if (matches(held) && accept(held)) found.push(held);
    return found;
  }

  /** The same in slices, over the services that were held as it began. */
  async findInSlices(query: ServiceQuery, accept: (held: Held) => boolean, provider?: Holding): Promise<Held[]> {
    const matches = matcher(query);
    const found: Held[] = [];
    await inSlices(
      this.#candidates(query, provider, found),
      (held) => matches(held) && accept(held) && found.push(held),
    );
    return found;
  }

  withDnsLabel(label: string): Held[] {
    return [...this.#labels.get(label)];
  }

  tags(): string[] {
    return [...this.#tags.terms()];
  }

  #post(action: 'add' | 'delete', held: Held): void {
    this.#ids[action](held.id, held);
    this.#labels[action](dnsLabel(held.name), held);
    for (const tag of held.tags) this.#tags[action](tag, held);
  }

  /** Services among which are all the matches, in order, until `found` has reached the limit. */
  *#candidates(query: ServiceQuery, provider: Holding | undefined, found: Held[]): Generator<Held> {
    const [fewest] = this.#covers(query, provider).sort((a, b) => sizeOf(a) - sizeOf(b));
    // A clone shares the tree's nodes until they change.
    const candidates =
      fewest && sizeOf(fewest) * SORT_COST <= this.size
        ? [...new Set(fewest.flatMap((each) => [...each.values()]))].sort(compareServices)
        : this.#ordered.clone().keys();
    for (const held of candidates) {
      if (found.length === query.limit) return;
      yield held;
    }
  }

  #covers({ id, tags = [], allTags, provider: key }: ServiceQuery, provider: Holding | undefined): Cover[] {
    const covers: Cover[] = [];
    if (id) covers.push([this.#ids.get(id)]);
    if (key) covers.push(provider ? [provider.services] : []);
    const literal = tags.filter((tag) => !tag.includes('*')).map((tag) => this.#tags.get(tag));
    if (allTags) covers.push(...literal.map((each) => [each]));
    else if (tags.length > 0 && literal.length === tags.length) covers.push(literal);
    return covers;
  }
}
