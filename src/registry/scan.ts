/** Passing a query over many services, at a cost in time and memory that no query or number of them can raise. */
import type { ServiceTest } from '../model/filters.js';
import { LIMITS } from '../model/limits.js';
import { matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import { formatDuration } from '../util/duration.js';
import { LeylineError } from '../util/errors.js';
import { Lane } from '../util/lane.js';
import { paced, repeatInSlices } from '../util/slices.js';

/** A pass over this many needs no lane: it is soon over, and holds little. */
export const SHORT_SCAN = 1024;
/** A query with more `*` than this in its tags is costly, as is a search by text. */
const FEW_WILDCARDS = 8;
const CHECK_EVERY = 32;

/** Few scans run at once, since each holds its matches. Costly ones queue apart, so that they delay only each other. */
const lanes = { ordinary: new Lane(4), costly: new Lane(1) };

function isCostly({ tags = [], notTags = [], text }: ServiceQuery): boolean {
  if (text !== undefined) return true;
  return tags.length + notTags.length > 0 && [...tags, ...notTags].join().split('*').length - 1 > FEW_WILDCARDS;
}

/** Whether a pass would be over before its first check, so that pacing it would cost more than it does. */
export function isBrief(query: ServiceQuery, size: number): boolean {
  return size <= CHECK_EVERY && !isCostly(query);
}

export interface Scan<T, Found> {
  query: ServiceQuery;
  /** About how many candidates there are. */
  size: number;
  /** Called when the scan begins, which may be after a wait. */
  candidates: () => Iterable<T>;
  /** What to keep of a candidate, if anything. The query is compiled only while it runs, since that can take 250 KiB. */
  pick: (item: T, matches: ServiceTest) => Found | undefined;
  limit?: number;
  /** Further work on what was found, which is done in the same lane. */
  finish?: (found: Found[]) => Promise<Found[]>;
  signal?: AbortSignal;
}

async function collect<T, Found>({ query, candidates, pick, limit, signal }: Scan<T, Found>): Promise<Found[]> {
  signal?.throwIfAborted();
  const matches = matcher(query);
  const found: Found[] = [];
  const deadline = performance.now() + LIMITS.scanTime;
  const items = candidates()[Symbol.iterator]();
  // Reading the clock takes longer than testing an ordinary candidate does.
  const atOnce = isCostly(query) ? 1 : CHECK_EVERY;
  await repeatInSlices(() => {
    signal?.throwIfAborted();
    if (performance.now() >= deadline) throw tooSlow();
    for (let count = 0; count < atOnce; count++) {
      if (found.length === limit) return false;
      const next = items.next();
      if (next.done) return false;
      const picked = pick(next.value, matches);
      if (picked) found.push(picked);
    }
    return true;
  });
  return found;
}

function tooSlow(): LeylineError {
  return new LeylineError(
    'refused',
    `the query ran past the limit of ${formatDuration(LIMITS.scanTime)}`,
    'Narrow it by a whole name or tag, or use fewer wildcards and words.',
  );
}

/** What is picked from the candidates, in order and up to the limit. */
export function scan<T, Found>(job: Scan<T, Found>): Promise<Found[]> {
  const run = (): Promise<Found[]> => paced(() => collect(job)).then(job.finish);
  if (isCostly(job.query)) return lanes.costly.run(run, job.signal);
  return job.size > SHORT_SCAN ? lanes.ordinary.run(run, job.signal) : run();
}
