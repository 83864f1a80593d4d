/** What nodes that run with one key tell each other. Others pass it on, and nobody stores it. */
import * as v from 'valibot';
import { Addresses, Id, Key, Signature, Time } from './fields.js';

export const MOST_RIVALS = 64;

export const ClaimSchema = v.object({
  kind: v.literal('claim'),
  provider: Key,
  run: Id,
  /** The signer's uptime. It rises with each claim. */
  stamp: Time,
  /** The latest stamp of each other run. Only a node that is running now can repeat a recent one. */
  heard: v.pipe(v.array(v.strictTuple([Id, Time])), v.maxLength(MOST_RIVALS)),
  /** For how long the claim holds. */
  lasts: Time,
  /** When a peer first read the signer's records. One that stands by has none. */
  since: v.optional(Time),
  /** No record of the signer's is dated later. */
  latest: Time,
  /** The signer gave way after peers had read it, and asks that its records up to this date be voided. */
  retracted: v.optional(Time),
  multiaddrs: Addresses,
  signature: Signature,
});

export type Claim = v.InferOutput<typeof ClaimSchema>;
type Seniority = Pick<Claim, 'since' | 'run'>;

/** Both nodes compare the same values, so they agree however their clocks differ. */
export function isSenior(a: Seniority, b: Seniority): boolean {
  return a.since === b.since ? a.run < b.run : (a.since ?? Infinity) < (b.since ?? Infinity);
}
