import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import { mightMatch } from '../sync/spot.js';
import { dnsLabel } from '../util/text.js';
import { until } from '../util/until.js';
import { isPutOut, notCurrent, type Doubt } from './certainty.js';
import { whyPutOut } from './fleet/membership.js';
import type { Gap, Source } from './node.js';

/** A wait rests this many times as long as its last search took, so that waiting takes a small share of the node. */
const REST_FACTOR = 4;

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

/** @param gaps what asking left open. By default, what is known to be missing without asking. */
export function doubtOf(source: Source, query: ServiceQuery = {}, gaps: Gap[] = knownGaps(source)): Doubt | undefined {
  const { certainty, home, peering } = source;
  if (certainty === 'starting') return certainty;
  if (query.provider !== home.trust.self) {
    if (certainty === 'cut-off') return whyPutOut(home.trust) ?? certainty;
    if (certainty !== 'current') return certainty;
    // A lone `no-peer` means that the home knows of no peer, and so that nothing is missing.
    if (gaps.some(({ kind }) => kind !== 'no-peer')) return 'unanswered';
  }
  const { blindSpots } = peering.replica;
  return blindSpots.isClear && !query.provider ? undefined : blindSpots.causeFor(mightMatch(query), query.provider);
}

export function knownGaps({ peering }: Source): Gap[] {
  return peering.network.discoveryPeers.shortfalls;
}

/** Whether `lookUpLabel` finds all that there is. */
export function knowsLabel(source: Source, label: string): boolean {
  if (source.certainty !== 'current' || knownGaps(source).length > 0) return false;
  return !source.peering.replica.blindSpots.causeFor(({ name }) => dnsLabel(name) === label);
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
  let gaps = await source.refresh(query, wait);
  if (wait) await waitForMatches(source, query, started + wait, { min, signal, accept });
  // A peer that was silent at first may have answered since.
  if (wait && gaps.length > 0) gaps = await source.refresh(query, 0);
  registry.lookups++;
  // The search may span the moment at which a doubt ends, or begins.
  const doubtBefore = doubtOf(source, query, gaps);
  const found = await registry.findInSlices(query, accept, signal);
  const doubt = doubtBefore ?? (found.length === 0 ? doubtOf(source, query, gaps) : undefined);
  const fresh = doubt === 'cut-off' || isPutOut(doubt) ? found.filter(isOwn(registry)).length : found.length;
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

/** Searches again after each burst of changes, and costs nothing while nothing changes. Stale matches do not count. */
async function waitForMatches(
  source: Source,
  query: ServiceQuery,
  deadline: number,
  { min = 1, signal, accept = () => true }: LookupOptions,
): Promise<void> {
  const { registry } = source.home;
  const wakes = new EventEmitter();
  const wake = (): boolean => wakes.emit('wake');
  let changes = 0;
  const onChange = (): void => {
    changes++;
    wake();
  };
  const left = (): number => deadline - performance.now();
  registry.on('change', onChange);
  source.peering.on('step', wake);
  try {
    while (left() > 0 && !signal?.aborted) {
      const [seen, { certainty }, began] = [changes, source, performance.now()];
      const counts = (held: Held): boolean => accept(held) && (certainty !== 'cut-off' || isOwn(registry)(held));
      if ((await registry.findInSlices({ ...query, limit: min }, counts, signal)).length >= min) return;
      const restUntil = performance.now() + REST_FACTOR * (performance.now() - began);
      await until(() => changes !== seen || source.certainty !== certainty, wakes, 'wake', left(), signal);
      const rest = Math.min(restUntil - performance.now(), left());
      if (rest >= 1) await sleep(rest, undefined, { signal }).catch(() => undefined);
    }
  } finally {
    registry.off('change', onChange);
    source.peering.off('step', wake);
  }
}
