import type { Identity, SignatureCheck } from './keys.js';

/** A record as it is stored and sent, with what to check to believe it. */
export interface Encoded extends SignatureCheck {
  /** The signed JSON, with the signature as its last field. */
  bytes: Buffer;
}

/**
 * What a signature covers: every field but `signature`, top-level keys sorted, as compact JSON.
 * Nested keys stay as they are and unknown fields are included, as in the original Leyline.
 */
export function signedText(record: object): string {
  const keys = Object.keys(record).filter((key) => key !== 'signature');
  return JSON.stringify(Object.fromEntries(keys.sort().map((key) => [key, record[key as keyof object]])));
}

/** Descriptors are signed bare. Every other kind has its own prefix, so that no signature passes for another kind's. */
export function signedBytes(text: string, kind?: string): Buffer {
  return Buffer.from(kind ? `leyline/${kind}/1\n${text}` : text);
}

/** Not from Node's shared pool, where a record that is kept for long would keep alive the short-lived buffers around it. */
function withSignature(text: string, signature: string): Buffer {
  const json = `${text.slice(0, -1)},"signature":"${signature}"}`;
  return Buffer.alloc(Buffer.byteLength(json), json);
}

export function encode(record: { signature: string }, publicKey: string, kind?: string): Encoded {
  const text = signedText(record);
  const { signature } = record;
  return { publicKey, signature, message: signedBytes(text, kind), bytes: withSignature(text, signature) };
}

export interface Signed<T> {
  record: T & { signature: string };
  bytes: Buffer;
}

export function sign<const T extends object>(identity: Identity, unsigned: T & { kind?: string }): Signed<T> {
  const text = signedText(unsigned);
  const signature = identity.sign(signedBytes(text, unsigned.kind));
  return { record: { ...unsigned, signature }, bytes: withSignature(text, signature) };
}
