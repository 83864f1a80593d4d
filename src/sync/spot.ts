import { matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';

/** Past this many of one provider's services, it is taken to have one that matches anything. */
export const MOST_SERVICES = 1000;
const MOST_TAGS = 32;

/**
 * `provider-skew`: its descriptors are refused for their dates. `provider-lost`: its own link fell silent or was
 * reset, as a firewall can make it. `relay-lost`: the link through which it was reached is gone. `relay-skew`: that
 * link's peer has a wrong clock. `late-renewal`: a service has expired, though its provider would have renewed or
 * withdrawn it.
 */
export type Blindness = 'provider-skew' | 'provider-lost' | 'relay-lost' | 'relay-skew' | 'late-renewal';

/** What is kept of a service that is not shown. */
export type Unseen = Pick<Held, 'providerPubkey' | 'id' | 'name' | 'tags'>;
export type Test = (service: Unseen) => boolean;

/** Only the filters on what is kept can rule a service out. */
export function mightMatch({ name, exact, tags, allTags, provider, id }: ServiceQuery): Test {
  const matches = matcher({ name, exact, tags, allTags, provider, id });
  return (service) => service.tags.length >= MOST_TAGS || matches({ ...service, metadata: {} });
}

/** One provider's services, each with its date and the uptime until which it matters. */
export class Spot {
  readonly services = new Map<string, Unseen & { version: number; until: number }>();
  #overflowsUntil = 0;

  constructor(public cause: Blindness) {}

  add({ providerPubkey, id, name, tags }: Unseen, version: number, until: number): void {
    if (this.services.size < MOST_SERVICES || this.services.has(id))
      this.services.set(id, { providerPubkey, id, name, tags: tags.slice(0, MOST_TAGS), version, until });
    else this.#overflowsUntil = Math.max(this.#overflowsUntil, until);
  }

  has(test: Test): boolean {
    if (this.services.size > 0 && this.#overflowsUntil > 0) return true;
    for (const service of this.services.values()) if (test(service)) return true;
    return false;
  }

  prune(uptime: number, floor: number): void {
    if (uptime >= this.#overflowsUntil) this.#overflowsUntil = 0;
    for (const [id, { until, version }] of this.services)
      if (uptime >= until || version < floor) this.services.delete(id);
  }
}
