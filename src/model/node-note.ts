/** The note in which a provider tells of its node. */
import * as v from 'valibot';
import { Time } from './fields.js';
import { LIMITS } from './limits.js';
import { noteId, type Note, type NoteContent } from './records.js';

const TOPIC = 'node';
export const NODE_NOTE_ID = noteId(TOPIC);

const NodeFactsSchema = v.object({
  /** The version of leyline that it runs. */
  software: v.pipe(v.string(), v.maxLength(64)),
  /** When it started. */
  since: Time,
  /** It is stopping, and asks that its services be shown until then. */
  backBy: v.optional(Time),
  /** It is back, and has yet to renew or withdraw some of the services that it asked to be kept. */
  resuming: v.optional(v.boolean()),
});

export type NodeFacts = v.InferOutput<typeof NodeFactsSchema>;

export function nodeNote(facts: NodeFacts): NoteContent {
  return { topic: TOPIC, ttl: LIMITS.maxTtl, body: facts };
}

export function nodeFactsIn({ topic, body }: Note): NodeFacts | undefined {
  return topic === TOPIC && v.is(NodeFactsSchema, body) ? body : undefined;
}
