import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { parseAddress } from '../model/multiaddr.js';
import { invalid } from '../util/errors.js';
import { isStrongKey } from '../model/keys.js';
import { tryJson } from '../util/schema.js';
import { Addresses, Id, Key } from '../model/fields.js';

const PREFIX = 'leyline1.';
const LONGEST = 16_384;

const TokenSchema = v.strictObject({
  issuer: v.pipe(Key, v.check(isStrongKey)),
  secret: Id,
  addresses: v.pipe(
    Addresses,
    v.nonEmpty(),
    v.everyItem((address) => parseAddress(address) === address),
  ),
});

/** An invite as it is handed over. Its terms (expiry, uses, scope) stay with the issuer. */
export type Token = v.InferOutput<typeof TokenSchema>;

export function encodeToken(token: Token): string {
  return PREFIX + Buffer.from(JSON.stringify(token)).toString('base64url');
}

/** Errors never repeat the text, since a damaged token still holds most of a secret. */
export function decodeToken(text: string): Token {
  const trimmed = text.trim();
  const body = trimmed.startsWith(PREFIX) && trimmed.length <= LONGEST ? trimmed.slice(PREFIX.length) : '';
  const token = tryJson(Buffer.from(body, 'base64url').toString());
  if (v.is(TokenSchema, token)) return token;
  throw invalid(
    'TOKEN is not a leyline invite, or part of it is missing',
    `Copy the whole line that "leyline invite" printed; it starts with ${PREFIX}`,
  );
}

/** What the issuer stores in place of the secret. */
export function secretHash(secret: string): string {
  return createHash('sha256').update(secret).digest('hex');
}
