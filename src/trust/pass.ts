import * as v from 'valibot';
import { Key } from '../model/fields.js';
import { invalid } from '../util/errors.js';
import { isCredential, type Credential } from './credentials.js';
import { DialAddresses, IssuerKey, decodeSecret, encodeSecret } from './token.js';

const PREFIX = 'leyline-pass1.';

const PassSchema = v.object({
  /** The private key. */
  key: Key,
  issuer: IssuerKey,
  credentials: v.pipe(
    v.array(v.unknown()),
    v.transform((all): Credential[] => all.filter(isCredential)),
  ),
  peers: v.array(v.object({ key: Key, addresses: DialAddresses })),
});

/** All that a read-only member needs: its key, what shows that it is a member, and whom to ask. */
export type Pass = v.InferOutput<typeof PassSchema>;

export function encodePass(pass: Pass): string {
  return encodeSecret(PREFIX, pass);
}

export function decodePass(text: string): Pass {
  const pass = decodeSecret(PREFIX, PassSchema, text);
  if (pass) return pass;
  throw invalid(
    'LEYLINE_PASS is not a leyline pass, or part of it is missing',
    `Copy the whole line that "leyline pass" printed; it starts with ${PREFIX}`,
  );
}
