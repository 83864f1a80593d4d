import { createHash, createPrivateKey, createPublicKey, sign, verify, type KeyObject } from 'node:crypto';
import * as ed from '@noble/ed25519';
import { invalid } from '../util/errors.js';
import { LIMITS } from './limits.js';
import { keyOfPeerId, peerIdOf } from './peer-id.js';
import type { PublicIdentity } from './types.js';

/** The DER header of a raw Ed25519 private key: RFC 8410, section 7. */
const PRIVATE_DER = '302e020100300506032b657004220420';
const CACHED_VERIFIERS = 4096;

export const HEX_KEY = /^[0-9a-f]{64}$/i;

/** A private key. It is kept in private fields, so that logging or serialising an identity cannot reveal it. */
export class Identity {
  readonly publicKey: string;
  readonly peerId: string;
  readonly #seed: string;
  readonly #key: KeyObject;

  constructor(privateKey: string) {
    this.#seed = privateKey.toLowerCase();
    this.#key = createPrivateKey({ key: Buffer.from(PRIVATE_DER + this.#seed, 'hex'), format: 'der', type: 'pkcs8' });
    // noble would first build its multiplication table, which takes longer than the rest of a node's start.
    this.publicKey = createPublicKey(this.#key).export({ format: 'der', type: 'spki' }).toString('hex').slice(-64);
    this.peerId = peerIdOf(this.publicKey);
  }

  static generate(): Identity {
    return new Identity(Buffer.from(ed.utils.randomSecretKey()).toString('hex'));
  }

  /** @param source names where the key came from, since the key itself must stay out of messages. */
  static parse(privateKey: string, source: string): Identity {
    if (!HEX_KEY.test(privateKey.trim())) throw invalid(`${source}: a private key is 64 hex digits`);
    return new Identity(privateKey.trim());
  }

  sign(message: Uint8Array): string {
    return sign(null, message, this.#key).toString('hex');
  }

  revealPrivateKey(): string {
    return this.#seed;
  }
}

export function publicIdentity(publicKey: string): PublicIdentity {
  const fingerprint = createHash('sha256').update(Buffer.from(publicKey, 'hex')).digest('hex').slice(0, 16);
  return { publicKey, peerId: peerIdOf(publicKey), fingerprint };
}

/** Keeps the answers for the latest `most` keys. */
function remembering<T>(most: number, compute: (publicKey: string) => T): (publicKey: string) => T {
  const answers = new Map<string, T>();
  return (publicKey) => {
    if (!answers.has(publicKey)) {
      if (answers.size >= most) answers.delete(answers.keys().next().value!);
      answers.set(publicKey, compute(publicKey));
    }
    return answers.get(publicKey)!;
  };
}

/** False for a key that is off the curve, or of small order: those verify any message. */
export const isStrongKey = remembering(LIMITS.offers + CACHED_VERIFIERS, (publicKey) => {
  try {
    return !ed.Point.fromHex(publicKey, false).isSmallOrder();
  } catch {
    return false;
  }
});

/** From JWK, which Node reads ten times as fast as DER. */
const verifierFor = remembering(CACHED_VERIFIERS, (publicKey): KeyObject | undefined => {
  const key = { kty: 'OKP', crv: 'Ed25519', x: Buffer.from(publicKey, 'hex').toString('base64url') };
  return isStrongKey(publicKey) ? createPublicKey({ key, format: 'jwk' }) : undefined;
});

/** The key that `text` spells, in hex of either case or as a peer ID; undefined if it is neither. */
export function spelledKey(text: string): string | undefined {
  return HEX_KEY.test(text) ? text.toLowerCase() : keyOfPeerId(text);
}

export interface SignatureCheck {
  publicKey: string;
  message: Uint8Array;
  signature: string;
}

export function verifyOne({ publicKey, message, signature }: SignatureCheck): boolean {
  const key = verifierFor(publicKey);
  return key !== undefined && verify(null, message, key, Buffer.from(signature, 'hex'));
}

export type Verifier = (checks: SignatureCheck[]) => Promise<boolean[]>;

/** Checks a batch on the thread pool, and so on every core. For one or two the hand-over costs more than it saves. */
export const verifyAll: Verifier = async (checks) => {
  if (checks.length <= 2) return checks.map(verifyOne);
  const inPool = ({ publicKey, message, signature }: SignatureCheck): Promise<boolean> =>
    new Promise((resolve) => {
      const key = verifierFor(publicKey);
      if (key) verify(null, message, key, Buffer.from(signature, 'hex'), (error, valid) => resolve(!error && valid));
      else resolve(false);
    });
  return Promise.all(checks.map(inPool));
};
