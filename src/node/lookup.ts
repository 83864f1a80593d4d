import { matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import { until } from '../util/until.js';
import type { Gap, Source } from './node.js';

export interface LookupOptions {
  /** How many matches to wait for. */
  min?: number;
  wait?: number;
  signal?: AbortSignal;
  accept?: (held: Held) => boolean;
}

export interface Answer {
  found: Held[];
  gaps: Gap[];
}

/** The one lookup under every interface. It answers from the registry, once the source has made that current. */
export async function lookUp(
  source: Source,
  given: ServiceQuery,
  { min = 1, wait, signal, accept }: LookupOptions = {},
): Promise<Answer> {
  const { registry } = source.home;
  const query = source.home.withProviderKey(given);
  const started = performance.now();
  const gaps = await source.refresh(query, wait);
  if (wait) await waitForMatches(registry, query, min, wait - (performance.now() - started), signal);
  registry.lookups++;
  return { found: await registry.findInSlices(query, accept), gaps };
}

/** The services whose name, as a DNS label, is this. */
export function lookUpLabel(registry: Registry, label: string, accept: (held: Held) => boolean = () => true): Held[] {
  const now = registry.clock.now();
  registry.lookups++;
  return registry.index.withDnsLabel(label).filter((held) => !registry.whyHidden(held, now) && accept(held));
}

/** Counts matches as they come and go, so that waiting costs nothing while nothing changes. */
async function waitForMatches(
  registry: Registry,
  query: ServiceQuery,
  min: number,
  wait: number,
  signal?: AbortSignal,
): Promise<void> {
  const matches = matcher(query);
  let count = registry.search({ ...query, limit: undefined }, ({ shown }) => shown).length;
  const recount = (before: Held | undefined, after: Held | undefined): void => {
    count += Number(Boolean(after && matches(after))) - Number(Boolean(before && matches(before)));
  };
  registry.on('change', recount);
  await until(() => count >= min, registry, 'change', wait, signal);
  registry.off('change', recount);
}
