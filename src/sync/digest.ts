import type { Entry, Holding } from '../registry/holding.js';
import { MAX_BUCKETS } from './frames.js';

const ENTRIES_PER_BUCKET = 8;

/** MurmurHash3's finaliser. The asker picks the salt, so a relay cannot choose stale records whose sums agree. */
function mix(print: number, salt: number): number {
  let hash = print ^ salt;
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

export function bucketOf({ print }: Entry, buckets: number): number {
  return (print >>> 0) % buckets;
}

/** One 32-bit sum for each bucket of a provider's records. */
export function sumsOf(holding: Holding, now: number, salt: number, buckets: number): number[] {
  const sums = new Array<number>(buckets).fill(0);
  holding.forEachEntry(now, (entry) => {
    const bucket = bucketOf(entry, buckets);
    sums[bucket] = (sums[bucket]! + mix(entry.print, salt)) | 0;
  });
  return sums;
}

/** For each bucket, whether the asker's sum differs from ours. One that has nothing needs no sums to be worked out. */
export function differences(holding: Holding, now: number, salt: number, theirs: number[]): boolean[] {
  if (theirs.length === 1 && theirs[0] === 0) return [true];
  return sumsOf(holding, now, salt, theirs.length).map((sum, bucket) => sum !== theirs[bucket]);
}

/** Enough buckets that one changed record brings only a few others with it. */
export function fineBuckets(holding: Holding): number {
  return Math.min(MAX_BUCKETS, Math.max(2, Math.ceil(holding.size / ENTRIES_PER_BUCKET)));
}

/** With so few records, sending them all is cheaper than another round. */
export function isSmall(holding: Holding): boolean {
  return holding.size <= ENTRIES_PER_BUCKET / 2;
}
