/** The frames of `/leyline/sync/1.0.0`, which docs/protocol.md specifies. */
import * as v from 'valibot';
import { CredentialSchema } from '../model/credentials.js';
import { PRESENCE_SLOT } from '../model/records.js';
import { Id, Key, Time, isObject, mapOf, tryJson } from '../model/schema.js';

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
const byProvider = <T>(value: v.GenericSchema<T>): v.GenericSchema<Record<string, T>> =>
  mapOf(Key, value, PROVIDERS_PER_FRAME);
const Keys = upTo(Key, PROVIDERS_PER_FRAME);
const Integer = v.pipe(v.number(), v.safeInteger());

const schemas = {
  hello: v.object({ run: Id, running: v.boolean(), time: Time, credentials: Integer }),
  ping: v.object({ time: Time, links: Integer }),
  credentials: v.object({ credentials: upTo(CredentialSchema, 256) }),
  ask: v.object({}),
  routes: v.object({ routes: byProvider(v.nullable(v.pipe(Integer, v.minValue(NO_ROUTE), v.maxValue(MAX_HOPS)))) }),
  follow: v.object({ follow: byProvider(v.boolean()) }),
  digest: v.object({ salt: Integer, sums: byProvider(v.pipe(upTo(Integer, MAX_BUCKETS), v.nonEmpty())) }),
  done: v.object({ done: Keys, refine: Keys }),
  records: v.object({ records: upTo(v.unknown(), RECORDS_PER_FRAME) }),
  have: v.object({ have: byProvider(mapOf(v.union([Id, v.literal(PRESENCE_SLOT)]), Time, SLOTS_PER_NOTICE)) }),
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
