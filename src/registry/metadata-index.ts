import type { Held } from './holding.js';
import { Postings, type Collection } from './postings.js';
import { scan } from './scan.js';

/** Past this, the key that was asked for longest ago gives way. */
const MOST_KEYS = 32;

/** The services that have one metadata key. As a collection, it is all of them. */
class KeyIndex implements Collection<Held> {
  size = 0;
  readonly byValue = new Postings<Held>();

  constructor(readonly key: string) {}

  post(action: 'add' | 'delete', held: Held): void {
    if (!Object.hasOwn(held.metadata, this.key)) return;
    const hasChanged = this.byValue[action](held.metadata[this.key]!, held);
    if (hasChanged) this.size += action === 'add' ? 1 : -1;
  }

  *values(): Generator<Held> {
    for (const value of this.byValue.terms()) yield* this.byValue.get(value);
  }
}

/**
 * Indexes only the metadata keys that lookups ask for. An index for every key would let a provider, by making up keys,
 * take far more memory than it is charged for.
 */
export class MetadataIndex {
  /** The most recently used is last. */
  readonly #ready = new Map<string, KeyIndex>();
  #building?: KeyIndex;

  post(action: 'add' | 'delete', held: Held): void {
    for (const index of this.#ready.values()) index.post(action, held);
    this.#building?.post(action, held);
  }

  /** The services with this key and, unless it is null, this value. Undefined if the key has no index. */
  get(key: string, value: string | null): Collection<Held> | undefined {
    const index = this.#ready.get(key);
    if (!index) return undefined;
    this.#ready.delete(key);
    this.#ready.set(key, index);
    return value === null ? index : index.byValue.get(value);
  }

  /** The first of these keys that `build` would index now. It takes one at a time, so other lookups do without. */
  nextToBuild(keys: string[]): string | undefined {
    return this.#building ? undefined : keys.find((key) => !this.#ready.has(key));
  }

  /** Costs one pass over the services, which the lookup that asks for it is spared. */
  async build(key: string, size: number, everything: () => Iterable<Held>, signal?: AbortSignal): Promise<void> {
    const index = new KeyIndex(key);
    const pick = (held: Held): undefined => {
      // One that has gone since the pass began would never be taken out again.
      if (held.holding.services.get(held.id) === held) index.post('add', held);
    };
    this.#building = index;
    try {
      await scan({ query: {}, size, candidates: everything, pick, signal });
    } finally {
      this.#building = undefined;
    }
    if (this.#ready.size >= MOST_KEYS) this.#ready.delete(this.#ready.keys().next().value!);
    this.#ready.set(key, index);
  }
}
