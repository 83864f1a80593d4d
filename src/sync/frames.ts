/** The frames of `/leyline/sync/1.0.0`, which docs/protocol.md specifies. */
import * as v from 'valibot';
import { parcelFields } from '../trust/wire.js';
import { ClaimSchema } from '../model/claim.js';
import { PRESENCE_SLOT } from '../model/records.js';
import { isObject, tryJson } from '../util/schema.js';
import { Addresses, Id, Key, Time } from '../model/fields.js';

export const MAX_HOPS = 16;
/** Offers below one hop: the sender has no route now but expects one, or has records and no route at all. */
export const REROUTING = 0;
export const NO_ROUTE = -1;
/** What a peer offers when it has its own link to the provider. */
export const NEXT_DOOR = 2;

export const PROVIDERS_PER_FRAME = 1024;
export const RECORDS_PER_FRAME = 1024;
export const MAX_BUCKETS = 16_384;
/** With more changes than this, a notice says only that there are many. */
export const SLOTS_PER_NOTICE = 32;

const upTo = <T>(item: v.GenericSchema<T>, most: number): v.GenericSchema<T[]> =>
  v.pipe(v.array(item), v.maxLength(most));
const Integer = v.pipe(v.number(), v.safeInteger());

const Slot = v.union([Id, v.literal(PRESENCE_SLOT)]);
const Offer = v.nullable(v.pipe(Integer, v.minValue(NO_ROUTE), v.maxValue(MAX_HOPS)));
const Sums = v.pipe(upTo(Integer, MAX_BUCKETS), v.minLength(1));
const Keys = upTo(Key, PROVIDERS_PER_FRAME);
/** Pairs and not objects, because V8 builds a hidden class for each new set of keys that it parses. */
const byProvider = <T>(value: v.GenericSchema<T>): v.GenericSchema<[string, T][]> =>
  upTo(v.strictTuple([Key, value]), PROVIDERS_PER_FRAME);

const Records = upTo(v.unknown(), RECORDS_PER_FRAME);

const ReferralSchema = v.object({ peers: upTo(v.object({ key: Key, addresses: Addresses }), 8), providers: Integer });
export type Referral = v.InferOutput<typeof ReferralSchema>;

const schemas = {
  hello: v.object({
    run: Id,
    running: v.boolean(),
    time: Time,
    credentials: Integer,
    addresses: v.optional(Addresses),
    referable: v.optional(v.boolean()),
    holder: v.optional(Id),
    round: v.optional(Integer),
  }),
  start: v.object({ round: v.optional(Integer) }),
  vacant: v.object({}),
  claim: v.object({ claim: ClaimSchema }),
  ping: v.object({ time: Time, links: Integer, relaxed: v.optional(v.boolean()) }),
  watch: v.object({ neighbours: upTo(Key, 8), suspects: upTo(Key, 8) }),
  credentials: v.object(parcelFields),
  ask: v.object({}),
  routes: v.object({ routes: byProvider(Offer) }),
  follow: v.object({ follow: byProvider(v.boolean()) }),
  digest: v.object({ salt: Integer, sums: byProvider(Sums) }),
  done: v.object({ done: Keys, refine: Keys }),
  records: v.object({ records: Records, notes: v.optional(Records), more: v.optional(Integer) }),
  have: v.object({ have: byProvider(upTo(v.strictTuple([Slot, Integer]), SLOTS_PER_NOTICE)) }),
  barrier: v.object({}),
  ack: v.object({ refusal: v.optional(v.pipe(v.string(), v.regex(/^[a-z-]{1,32}$/))) }),
  full: v.object({ referral: v.optional(ReferralSchema) }),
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
