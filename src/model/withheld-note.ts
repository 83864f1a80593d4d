/** The note in which a provider tells of a service that it has registered and does not advertise. */
import * as v from 'valibot';
import { MINUTE } from '../util/duration.js';
import { Id, Time } from './fields.js';
import { LIMITS } from './limits.js';
import { DescriptorSchema, noteId, type Note, type NoteContent } from './records.js';

const TOPIC = 'withheld';
const TTL = 30 * MINUTE;
const LONGEST_DETAIL = 256;

const WithheldFactsSchema = v.object({
  ...v.pick(DescriptorSchema, ['name', 'tags', 'description', 'metadata']).entries,
  /** The ID under which it is advertised, when it is. */
  id: Id,
  instance: v.optional(v.pipe(v.string(), v.maxLength(LIMITS.name))),
  reason: v.picklist(['drained', 'failing-check']),
  since: Time,
  /** A drain's reason, or how a check failed. */
  detail: v.optional(v.pipe(v.string(), v.maxLength(LONGEST_DETAIL))),
});

export type WithheldFacts = v.InferOutput<typeof WithheldFactsSchema>;

export function withheldNoteId(serviceId: string): string {
  return noteId(TOPIC, serviceId);
}

export function withheldNote(facts: WithheldFacts): NoteContent {
  const detail = facts.detail?.slice(0, LONGEST_DETAIL).toWellFormed() || undefined;
  return { topic: TOPIC, ttl: TTL, body: { ...facts, detail } };
}

export function withheldFactsIn({ topic, body }: Note): WithheldFacts | undefined {
  return topic === TOPIC && v.is(WithheldFactsSchema, body) ? body : undefined;
}
