import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { Addresses, Id, Key } from '../model/fields.js';
import { isStrongKey } from '../model/keys.js';
import { parseAddress } from '../model/multiaddr.js';
import { invalid } from '../util/errors.js';
import { tryJson } from '../util/schema.js';

const PREFIX = 'leyline1.';
const LONGEST = 128 * 1024;

export const IssuerKey = v.pipe(Key, v.check(isStrongKey));
export const DialAddresses = v.pipe(
  Addresses,
  v.nonEmpty(),
  v.everyItem((address) => parseAddress(address) === address),
);

const TokenSchema = v.object({
  issuer: IssuerKey,
  secret: Id,
  addresses: DialAddresses,
  /** Who made it and is at those addresses, if not the issuer. */
  admin: v.optional(IssuerKey),
  /** A joiner that does not know the field refuses the token, and so does not spend it. */
  readOnly: v.optional(v.boolean()),
});

/** An invite as it is handed over. Its terms (expiry, uses, scope) stay with the node that made it. */
export type Token = v.InferOutput<typeof TokenSchema>;

export function encodeSecret(prefix: string, value: object): string {
  return prefix + Buffer.from(JSON.stringify(value)).toString('base64url');
}

/** Undefined for a text that is damaged. Errors must not repeat it, since it still holds most of a secret. */
export function decodeSecret<T>(prefix: string, schema: v.GenericSchema<unknown, T>, text: string): T | undefined {
  const trimmed = text.trim();
  const body = trimmed.startsWith(prefix) && trimmed.length <= LONGEST ? trimmed.slice(prefix.length) : '';
  const result = v.safeParse(schema, tryJson(Buffer.from(body, 'base64url').toString()));
  return result.success ? result.output : undefined;
}

export function encodeToken(token: Token): string {
  return encodeSecret(PREFIX, token);
}

export function decodeToken(text: string): Token {
  const token = decodeSecret(PREFIX, TokenSchema, text);
  if (token) return token;
  throw invalid(
    'TOKEN is not a leyline invite, or part of it is missing',
    `Copy the whole line that "leyline invite" printed; it starts with ${PREFIX}`,
  );
}

/** What the issuer stores in place of the secret. */
export function secretHash(secret: string): string {
  return createHash('sha256').update(secret).digest('hex');
}
