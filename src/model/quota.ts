/** What a provider's records cost a node that holds them, and the limits on that. */
import { HOUR, SECOND } from '../util/duration.js';
import { LIMITS } from './limits.js';
import type { ServiceContent } from './service.js';

export interface Usage {
  services: number;
  /** As they are sent. */
  bytes: number;
  /** Of the JavaScript heap, at most. */
  memory: number;
  /** In an hour, so that sums stay whole numbers. */
  renewals: number;
}

/** Bytes of heap for each part besides its text, measured where no two records share a tag or a key. */
const HEAP = { record: 900, tag: 112, metadataEntry: 128, jsonValue: 96, character: 2 };
/** A name is also kept folded, and as a DNS label. */
const FORMS_OF_NAME = 3;

export const QUOTA: Usage = {
  services: LIMITS.providerServices,
  bytes: LIMITS.providerBytes,
  memory: LIMITS.providerMemory,
  renewals: (LIMITS.providerRenewals * HOUR) / SECOND,
};
const MEASURES = Object.keys(QUOTA) as (keyof Usage)[];

export const noUsage = (): Usage => ({ services: 0, bytes: 0, memory: 0, renewals: 0 });

const renewalsOf = (ttl: number): number => Math.ceil(HOUR / Math.max(ttl, 1));

export function usageOfService(
  { name, tags, metadata, ttl }: Omit<ServiceContent, 'description'>,
  bytes: number,
): Usage {
  let memory = HEAP.record + FORMS_OF_NAME * HEAP.character * name.length;
  for (const tag of tags) memory += HEAP.tag + HEAP.character * tag.length;
  for (const [key, value] of Object.entries(metadata))
    memory += HEAP.metadataEntry + HEAP.character * (key.length + value.length);
  return { services: 1, bytes, memory, renewals: renewalsOf(ttl) };
}

/** A note is kept decoded, whatever its shape. No JSON value can begin but after one of these marks. */
export function usageOfNote(ttl: number, encoded: Buffer): Usage {
  const values = encoded.toString('latin1').split(/[[,:]/).length;
  const memory = HEAP.record + HEAP.jsonValue * values + HEAP.character * encoded.length;
  return { services: 0, bytes: encoded.length, memory, renewals: renewalsOf(ttl) };
}

/** A tombstone is also kept as text, for the journal. */
export function memoryOfTombstone(withdrawal?: Buffer): number {
  return HEAP.record + HEAP.character * (withdrawal?.length ?? 0);
}

/** Changes a total for one thing that comes and one that goes. Either may be absent. */
export function shift(total: Usage, added: Usage | undefined, removed?: Usage): Usage {
  for (const measure of MEASURES) total[measure] += (added?.[measure] ?? 0) - (removed?.[measure] ?? 0);
  return total;
}

/** The measure that a change would take past its limit, or further past it. What is already over may stay so. */
export function overrun(before: Usage, after: Usage, quota = QUOTA): keyof Usage | undefined {
  return MEASURES.find((measure) => after[measure] > Math.max(quota[measure], before[measure]));
}
