/** The frames of `/leyline/sync/1.0.0`, which docs/protocol.md specifies. */
import * as v from 'valibot';
import { CredentialSchema } from '../trust/credentials.js';
import { PRESENCE_SLOT } from '../model/records.js';
import { isObject, tryJson } from '../util/schema.js';
import { Id, Time } from '../model/fields.js';

export const MAX_HOPS = 16;
/** Offers below one hop: the sender has no route now but expects one, or has records and no route at all. */
export const REROUTING = 0;
export const NO_ROUTE = -1;

export const PROVIDERS_PER_FRAME = 1024;
export const RECORDS_PER_FRAME = 1024;
export const MAX_BUCKETS = 16_384;
/** With more changes than this, a notice says only that there are many. */
export const SLOTS_PER_NOTICE = 32;

const upTo = <T>(item: v.GenericSchema<T>, most: number): v.GenericSchema<T[]> =>
  v.pipe(v.array(item), v.maxLength(most));
const Integer = v.pipe(v.number(), v.safeInteger());

// A large fleet sends millions of the entries below, so they are checked by plain functions. They are pairs and not
// objects because V8 builds a hidden class for each new set of keys that it parses, which gets slower as they mount up.

type Test<T> = (value: unknown) => value is T;

const matching =
  (pattern: RegExp) =>
  (value: unknown): value is string =>
    typeof value === 'string' && pattern.test(value);
const listOf =
  <T>(test: Test<T>, least: number, most: number) =>
  (value: unknown): value is T[] =>
    Array.isArray(value) && value.length >= least && value.length <= most && value.every(test);
const pairOf =
  <T>(first: Test<string>, second: Test<T>) =>
  (value: unknown): value is [string, T] =>
    Array.isArray(value) && value.length === 2 && first(value[0]) && second(value[1]);
const isKey = matching(/^[0-9a-f]{64}$/);
const isSlot = matching(new RegExp(`^([0-9a-f]{32}|${PRESENCE_SLOT})$`));
const isInteger = Number.isSafeInteger as Test<number>;
const isBoolean = (value: unknown): value is boolean => typeof value === 'boolean';
const isOffer = (value: unknown): value is number | null =>
  value === null || (isInteger(value) && value >= NO_ROUTE && value <= MAX_HOPS);
const byProvider = <T>(test: Test<T>): v.GenericSchema<[string, T][]> =>
  v.custom(listOf(pairOf(isKey, test), 0, PROVIDERS_PER_FRAME));
const Keys = v.custom<string[]>(listOf(isKey, 0, PROVIDERS_PER_FRAME));

const schemas = {
  hello: v.object({ run: Id, running: v.boolean(), time: Time, credentials: Integer }),
  ping: v.object({ time: Time, links: Integer }),
  credentials: v.object({ credentials: upTo(CredentialSchema, 256) }),
  ask: v.object({}),
  routes: v.object({ routes: byProvider(isOffer) }),
  follow: v.object({ follow: byProvider(isBoolean) }),
  digest: v.object({ salt: Integer, sums: byProvider(listOf(isInteger, 1, MAX_BUCKETS)) }),
  done: v.object({ done: Keys, refine: Keys }),
  records: v.object({ records: upTo(v.unknown(), RECORDS_PER_FRAME), more: v.optional(Integer) }),
  have: v.object({ have: byProvider(listOf(pairOf(isSlot, isInteger), 0, SLOTS_PER_NOTICE)) }),
  barrier: v.object({}),
  ack: v.object({ refusal: v.optional(v.pipe(v.string(), v.regex(/^[a-z-]{1,32}$/))) }),
  full: v.object({}),
};

type Kind = keyof typeof schemas;
export type FrameOf<K extends Kind> = { kind: K } & v.InferOutput<(typeof schemas)[K]>;
export type Frame = { [K in Kind]: FrameOf<K> }[Kind];

/** Undefined for a kind that a later version may add. Throws on anything malformed. */
export function parseFrame(bytes: Buffer): Frame | undefined {
  const frame = tryJson(bytes.toString());
  if (!isObject(frame) || typeof frame.kind !== 'string')
    throw new Error('sent a frame that is not a JSON object with a kind');
  const { kind } = frame;
  if (!Object.hasOwn(schemas, kind)) return undefined;
  if (!v.is(schemas[kind as Kind], frame)) throw new Error(`sent a malformed ${kind} frame`);
  return frame as Frame;
}
