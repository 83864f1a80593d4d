import * as v from 'valibot';
import { isStrongKey, spelledKey } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import { Flag, fields, list, parsed, words } from '../util/schema.js';
import { TagList, Time } from '../model/fields.js';
import { THIS_NODE, printable, quote } from '../util/text.js';

/** One line of a node's own trust list. */
export interface TrustEntry {
  publicKey: string;
  action: 'allow' | 'block';
  label?: string;
  /** Patterns that every tag of an accepted service must match. */
  tags?: string[];
  expiresAt?: number;
  /** The key's members are accepted too, within the same scope and time. */
  issuer?: boolean;
}

export const Label = v.pipe(
  words(LIMITS.label),
  v.normalize('NFC'),
  v.check((label) => printable(label) === label, 'must not hold control characters'),
  v.check((label) => !spelledKey(label) && label !== THIS_NODE, `must not look like a key, or be "${THIS_NODE}"`),
);

export const Scope = v.pipe(TagList, v.nonEmpty('must list at least one pattern; leave it out to accept every tag'));

const EntrySchema = fields({
  publicKey: v.pipe(
    parsed(spelledKey, 'a public key (64 hex digits) or a peer ID'),
    v.check(isStrongKey, 'is not a usable Ed25519 key'),
  ),
  action: v.pipe(
    v.string('must be "allow" or "block"'),
    v.toLowerCase(),
    v.picklist(['allow', 'block'], 'must be "allow" or "block"'),
  ),
  label: v.optional(Label),
  tags: v.optional(Scope),
  expiresAt: v.optional(v.message(Time, 'must be a time in Unix milliseconds')),
  issuer: v.optional(Flag),
});

export const TrustListSchema: v.GenericSchema<unknown, TrustEntry[]> = v.pipe(
  list(EntrySchema, LIMITS.offers),
  v.rawCheck(({ dataset, addIssue }) => {
    if (!dataset.typed) return;
    const seen = new Set<string>();
    for (const name of dataset.value.flatMap(({ publicKey, label }) => (label ? [publicKey, label] : [publicKey]))) {
      if (seen.has(name)) addIssue({ message: `lists ${quote(name)} twice` });
      seen.add(name);
    }
  }),
);

/** What an entry allows, of a key or of an issuer's members. */
export type Limits = Pick<TrustEntry, 'tags' | 'expiresAt'>;
