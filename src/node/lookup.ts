import { EventEmitter } from 'node:events';
import { matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import { until } from '../util/until.js';
import { notCurrent, type Doubt } from './certainty.js';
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
  /** How many of them are not stale. */
  fresh: number;
  gaps: Gap[];
  /** Why there may be more than was found, or less. */
  doubt?: Doubt;
}

/** A lone `no-peer` means that the home knows of no peer, and so that nothing is missing. */
export function doubtOf({ certainty, home }: Source, query: ServiceQuery = {}, gaps: Gap[] = []): Doubt | undefined {
  if (certainty === 'starting') return certainty;
  if (query.provider === home.trust.self) return undefined;
  if (certainty !== 'current') return certainty;
  return gaps.some(({ kind }) => kind !== 'no-peer') ? 'unanswered' : undefined;
}

/**
 * The one lookup under every interface. It answers from the registry, once the source has made that current.
 * Pass its answer to `known` before showing it.
 */
export async function lookUp(
  source: Source,
  given: ServiceQuery,
  { min = 1, wait, signal, accept }: LookupOptions = {},
): Promise<Answer> {
  const { registry } = source.home;
  const query = source.home.withProviderKey(given);
  const started = performance.now();
  const gaps = await source.refresh(query, wait);
  if (wait) await waitForMatches(source, query, min, wait - (performance.now() - started), signal);
  registry.lookups++;
  // Taken before the search, which may span the moment at which the doubt ends.
  const doubt = doubtOf(source, query, gaps);
  const found = await registry.findInSlices(query, accept);
  const fresh = doubt === 'cut-off' ? found.filter(isOwn(registry)).length : found.length;
  return { found, fresh, gaps, doubt };
}

/**
 * What was found. Throws `not-current` where that would be taken for more than the node knows.
 * @param whole whether the caller takes it for the whole catalog, of which a starting node has only a part.
 */
export function known({ found, doubt }: Pick<Answer, 'found' | 'doubt'>, { whole = false } = {}): Held[] {
  if (doubt && (found.length === 0 || (whole && doubt === 'starting'))) throw notCurrent(doubt);
  return found;
}

function isOwn({ trust }: Registry): (held: Held) => boolean {
  return ({ providerPubkey }) => providerPubkey === trust.self;
}

/** The services whose name, as a DNS label, is this. */
export function lookUpLabel(registry: Registry, label: string, accept: (held: Held) => boolean = () => true): Held[] {
  const now = registry.clock.now();
  registry.lookups++;
  return registry.index.withDnsLabel(label).filter((held) => !registry.whyHidden(held, now) && accept(held));
}

/** Counts matches as they come and go, so that waiting costs nothing while nothing changes. Stale ones do not count. */
async function waitForMatches(
  source: Source,
  query: ServiceQuery,
  min: number,
  wait: number,
  signal?: AbortSignal,
): Promise<void> {
  const { registry } = source.home;
  const matches = matcher(query);
  const counts = { own: 0, others: 0 };
  const tally = (held: Held | undefined, by: number): void => {
    if (held && matches(held)) counts[isOwn(registry)(held) ? 'own' : 'others'] += by;
  };
  const changes = new EventEmitter();
  const look = (): boolean => changes.emit('change');
  const recount = (before: Held | undefined, after: Held | undefined): void => {
    tally(before, -1);
    tally(after, 1);
    look();
  };
  for (const held of registry.search({ ...query, limit: undefined }, ({ shown }) => shown)) tally(held, 1);
  registry.on('change', recount);
  source.peering.on('step', look);
  const isMet = (): boolean => counts.own + (source.certainty === 'cut-off' ? 0 : counts.others) >= min;
  await until(isMet, changes, 'change', wait, signal);
  registry.off('change', recount);
  source.peering.off('step', look);
}
