import { SECOND } from '../util/duration.js';
import { codeOf } from '../util/errors.js';
import { addressesOf } from '../system/name-lookup.js';
import { within } from '../util/until.js';

const FRESH_FOR = 5 * SECOND;
/** Under the two seconds after which some resolvers give up on us. */
const PATIENCE = 1.5 * SECOND;
const MOST_NAMES = 4096;
const MOST_LOOKUPS = 128;

interface Known {
  addresses: string[];
  until: number;
  lookup?: Promise<void>;
}

/**
 * The addresses of the host names in services' URLs. A stub resolver does not follow a CNAME by itself, and a
 * forwarder such as dnsmasq does not do it for them.
 */
export class Aliases {
  readonly #names = new Map<string, Known>();
  #lookups = 0;

  /** If the name server fails or is slow, the last addresses stand. */
  async addressesOf(name: string): Promise<string[]> {
    const known = this.#names.get(name) ?? this.#add(name);
    if (known.until <= performance.now() && this.#lookups < MOST_LOOKUPS) known.lookup ??= this.#lookUp(name, known);
    await known.lookup;
    return known.addresses;
  }

  #add(name: string): Known {
    if (this.#names.size >= MOST_NAMES) this.#names.delete(this.#names.keys().next().value!);
    const known = { addresses: [], until: 0 };
    this.#names.set(name, known);
    return known;
  }

  async #lookUp(name: string, known: Known): Promise<void> {
    const waiting = new AbortController();
    const answered = addressesOf(name, waiting.signal).then(
      (found) => {
        // Nothing comes of a lookup that was given up while it waited its turn.
        if (found.length > 0) known.addresses = found.map(({ address }) => address);
      },
      (error: unknown) => {
        if (codeOf(error) === 'ENOTFOUND') known.addresses = [];
      },
    );
    this.#lookups++;
    await within(PATIENCE, answered);
    waiting.abort();
    this.#lookups--;
    known.until = performance.now() + FRESH_FOR;
    known.lookup = undefined;
  }
}
