/** The records that a provider signs about itself, and that replication carries. Unknown fields are signed and kept. */
import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { LIMITS } from './limits.js';
import { isObject, mapOf } from '../util/schema.js';
import { Addresses, Id, Key, Signature, Tags, Time } from './fields.js';
import { encode, type Encoded } from './signing.js';
import type { ServiceDescriptor } from './types.js';

const upTo = (most: number): v.GenericSchema<string> => v.pipe(v.string(), v.maxLength(most));
const Ttl = v.pipe(v.number(), v.finite(), v.gtValue(0));

export const DescriptorSchema = v.object({
  id: Id,
  name: upTo(LIMITS.name),
  tags: Tags,
  description: upTo(LIMITS.description),
  providerPubkey: Key,
  providerPeerId: upTo(128),
  multiaddrs: Addresses,
  advertisedAt: Time,
  ttl: Ttl,
  metadata: mapOf(upTo(LIMITS.metadataKey), upTo(LIMITS.metadataValue), LIMITS.metadataEntries),
  signature: Signature,
});

/** Voids every descriptor of one service dated `at` or earlier. It matters `until` the last of them would expire. */
const WithdrawalSchema = v.object({
  kind: v.literal('withdrawal'),
  provider: Key,
  id: Id,
  at: Time,
  until: Time,
  reason: v.picklist(['unregistered', 'failing-check', 'drained']),
  signature: Signature,
});

/** Says whether a provider's node is running and where, and voids its descriptors dated before `floor`. */
const PresenceSchema = v.object({
  kind: v.literal('presence'),
  provider: Key,
  version: Time,
  floor: Time,
  running: v.boolean(),
  /** Random for each start of a node, to tell two nodes with one key apart. */
  run: Id,
  /** The run whose presence this one replaced, if that came from the network. */
  outbid: v.optional(Id),
  /** Set under `share: none`: relays pass this provider's records only to keys that they trust. */
  private: v.boolean(),
  multiaddrs: Addresses,
  signature: Signature,
});

/**
 * Anything else that a provider has to say. A note has a slot of its own, and is renewed, withdrawn and expired as a
 * descriptor is. Every node holds it and passes it on, whether or not it knows the topic.
 */
const NoteSchema = v.object({
  kind: v.literal('note'),
  provider: Key,
  id: Id,
  advertisedAt: Time,
  ttl: Ttl,
  topic: upTo(32),
  /** Every node then passes it only to keys that it trusts, whatever its `share`. */
  private: v.optional(v.boolean()),
  body: v.custom<Record<string, unknown>>(isObject),
  signature: Signature,
});

export type Note = v.InferOutput<typeof NoteSchema>;
export type NoteContent = Pick<Note, 'topic' | 'body' | 'ttl' | 'private'>;
export type Withdrawal = v.InferOutput<typeof WithdrawalSchema>;
export type Presence = v.InferOutput<typeof PresenceSchema>;

/** A provider has one record in each slot: a service's ID, or this. */
export const PRESENCE_SLOT = 'presence';

/** A record whose shape has been checked, with the fields that order it. */
export type ParsedRecord = { provider: string; slot: string; version: number } & (
  | { kind: 'descriptor'; record: ServiceDescriptor }
  | { kind: 'note'; record: Note }
  | { kind: 'withdrawal'; record: Withdrawal }
  | { kind: 'presence'; record: Presence }
);

export function ofDescriptor(record: ServiceDescriptor): ParsedRecord {
  return { kind: 'descriptor', record, provider: record.providerPubkey, slot: record.id, version: record.advertisedAt };
}

export function ofNote(record: Note): ParsedRecord {
  return { kind: 'note', record, provider: record.provider, slot: record.id, version: record.advertisedAt };
}

/** The ID of a provider's one note on a topic or, with `subject`, of one among several. */
export function noteId(topic: string, subject = ''): string {
  return createHash('sha256').update(`${topic}/${subject}`).digest('hex').slice(0, 32);
}

export function ofNotice(record: Withdrawal | Presence): ParsedRecord {
  return record.kind === 'presence'
    ? { kind: 'presence', record, provider: record.provider, slot: PRESENCE_SLOT, version: record.version }
    : { kind: 'withdrawal', record, provider: record.provider, slot: record.id, version: record.at };
}

export function isDescriptor(value: unknown): value is ServiceDescriptor {
  return v.is(DescriptorSchema, value);
}

/** Whether a value is of a kind that a later version may add, and so is ignored and not refused. */
export function isUnknownKind(value: unknown): boolean {
  return isObject(value) && typeof value.kind === 'string' && !['withdrawal', 'presence', 'note'].includes(value.kind);
}

/** The record is kept as received, since its unknown fields and key order are signed. */
export function parseRecord(value: unknown): ParsedRecord | undefined {
  if (!isObject(value)) return undefined;
  if ('providerPubkey' in value) return isDescriptor(value) ? ofDescriptor(value) : undefined;
  if (v.is(NoteSchema, value)) return ofNote(value);
  return v.is(WithdrawalSchema, value) || v.is(PresenceSchema, value) ? ofNotice(value) : undefined;
}

/** Undefined for a record past the size limit, or nested too deeply to serialise. */
export function encodeRecord({ record, provider, kind }: ParsedRecord): Encoded | undefined {
  try {
    const encoded = encode(record, provider, kind === 'descriptor' ? undefined : kind);
    return encoded.bytes.length <= LIMITS.descriptorBytes ? encoded : undefined;
  } catch (error) {
    if ((error as Error).name === 'RangeError') return undefined;
    throw error;
  }
}

export function descriptorIn(bytes: Buffer): ServiceDescriptor {
  return JSON.parse(bytes.toString()) as ServiceDescriptor;
}

const SIGNATURE_TAIL = ',"signature":""}'.length + 128;

/** Whether two encoded descriptors differ only in date and signature, which sort before and after the rest. */
export function isRenewal(a: Buffer, b: Buffer): boolean {
  const content = (bytes: Buffer): Buffer => bytes.subarray(bytes.indexOf(',"description":'), -SIGNATURE_TAIL);
  return content(a).equals(content(b));
}
