import { LIMITS } from '../model/limits.js';
import { matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import { TIMING } from './timing.js';

/** Past this many of one provider's services only IDs are kept, each of which might match anything. */
export const MOST_SERVICES = 1000;
const MOST_TAGS = 32;

/**
 * `provider-skew`: its descriptors are refused for their dates. `provider-lost`: its own link fell silent or was
 * reset, as a firewall can make it. `relay-lost`: the link through which it was reached is gone. `relay-skew`: that
 * link's peer has a wrong clock. `late-renewal`: a service has expired, though its provider would have renewed or
 * withdrawn it. `readvertising`: its provider is signing its services again, and this one has yet to come.
 */
export type Blindness =
  'provider-skew' | 'provider-lost' | 'relay-lost' | 'relay-skew' | 'late-renewal' | 'readvertising';

/** What is kept of a service that is not shown. */
export type Unseen = Pick<Held, 'providerPubkey' | 'id' | 'name' | 'tags'>;
export type Test = (service: Unseen) => boolean;

/** Only the filters on what is kept can rule a service out. */
export function mightMatch({ name, exact, tags, allTags, provider, id }: ServiceQuery): Test {
  const matches = matcher({ name, exact, tags, allTags, provider, id });
  return (service) => service.tags.length >= MOST_TAGS || matches({ ...service, metadata: {} });
}

interface Missing {
  /** Without these it might match anything. */
  facts?: Pick<Unseen, 'name' | 'tags'>;
  version: number;
  /** The uptime until which it matters. */
  until: number;
}

/** One provider's services that are not shown, and not known to be gone. */
export class Spot {
  readonly #missing = new Map<string, Missing>();
  #lingersUntil = 0;

  constructor(public cause: Blindness) {}

  /**
   * Returns whether it is new.
   * @param most how many to keep. Anyone can invent services whose signatures are never checked.
   */
  add(id: string, { facts, version, until }: Missing, most: number = LIMITS.providerServices): boolean {
    const before = this.#missing.get(id);
    if (!before && this.#missing.size >= most) return false;
    const isDescribed = facts && (before?.facts ?? this.#missing.size < MOST_SERVICES);
    const kept = isDescribed ? { name: facts.name, tags: facts.tags.slice(0, MOST_TAGS) } : undefined;
    this.#missing.set(id, { facts: kept, version, until });
    return !before;
  }

  /** Its provider has signed something for the ID. */
  delete(id: string, uptime: number): void {
    if (this.#missing.delete(id) && this.#missing.size > 0) this.linger(uptime);
  }

  /** The rest may be on their way, so none is given up yet. */
  linger(uptime: number): void {
    this.#lingersUntil = uptime + TIMING.readvertising;
  }

  /** @param providerPubkey the key under which they would come. */
  has(test: Test, providerPubkey: string): boolean {
    return this.#missing.entries().some(([id, { facts }]) => !facts || test({ ...facts, id, providerPubkey }));
  }

  /** Returns whether it still matters. */
  prune(uptime: number, floor: number): boolean {
    if (uptime < this.#lingersUntil) return true;
    for (const [id, { until, version }] of this.#missing)
      if (uptime >= until || version < floor) this.#missing.delete(id);
    return this.#missing.size > 0;
  }
}
