import {
  createCipheriv,
  createDecipheriv,
  createHash,
  createPrivateKey,
  createPublicKey,
  diffieHellman,
  hkdfSync,
  randomBytes,
  type KeyObject,
} from 'node:crypto';
import type { ICryptoInterface, KeyPair } from '@chainsafe/libp2p-noise';

/** The DER header of a raw X25519 private key: RFC 8410, section 7. */
const PRIVATE_DER = Buffer.from('302e020100300506032b656e04220420', 'hex');
const CIPHER = 'chacha20-poly1305';
const TAG_BYTES = 16;
const HASH_BYTES = 32;
/** A larger message is encrypted in the pieces that it comes in. */
const WORTH_NOT_COPYING = 8192;
const LONGEST_MESSAGE = 65_535;

const joined = Buffer.allocUnsafeSlow(LONGEST_MESSAGE);
const imported = new WeakMap<object, KeyObject>();

function keyPairFrom(seed: Uint8Array): KeyPair {
  const key = createPrivateKey({ key: Buffer.concat([PRIVATE_DER, seed]), format: 'der', type: 'pkcs8' });
  imported.set(seed, key);
  return { privateKey: seed, publicKey: Buffer.from(createPublicKey(key).export({ format: 'jwk' }).x!, 'base64url') };
}

/** Good only until the next call. A new buffer for each message of bulk would be half as much again to collect. */
function inOnePiece(pieces: Uint8Array[]): Uint8Array {
  if (pieces.length === 1) return pieces[0]!;
  let length = 0;
  for (const piece of pieces) {
    joined.set(piece, length);
    length += piece.length;
  }
  return joined.subarray(0, length);
}

/**
 * Noise's primitives, straight from the platform. The library's own set parses both keys from DER for every
 * Diffie-Hellman, which takes ten times as long as the operation and most of a handshake.
 */
export const noiseCrypto: ICryptoInterface = {
  hashSHA256: (data) => createHash('sha256').update(data.subarray()).digest(),

  /** Noise's HKDF is RFC 5869's, with the chaining key as salt and no info: the Noise specification, section 4.3. */
  getHKDF(chainingKey, material) {
    const output = new Uint8Array(hkdfSync('sha256', material, chainingKey, '', 3 * HASH_BYTES));
    return [
      output.subarray(0, HASH_BYTES),
      output.subarray(HASH_BYTES, 2 * HASH_BYTES),
      output.subarray(2 * HASH_BYTES),
    ];
  },

  generateX25519KeyPair: () => keyPairFrom(randomBytes(32)),
  generateX25519KeyPairFromSeed: keyPairFrom,

  generateX25519SharedKey(privateKey, publicKey) {
    const x = Buffer.from(publicKey.subarray()).toString('base64url');
    return diffieHellman({
      privateKey: imported.get(privateKey)!,
      publicKey: createPublicKey({ key: { kty: 'OKP', crv: 'X25519', x }, format: 'jwk' }),
    });
  },

  chaCha20Poly1305Encrypt(plaintext, nonce, associated, key) {
    const cipher = createCipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
    if (associated.length > 0) cipher.setAAD(associated, { plaintextLength: plaintext.length });
    if (plaintext instanceof Uint8Array || plaintext.length < WORTH_NOT_COPYING)
      return Buffer.concat([cipher.update(plaintext.subarray()), cipher.final(), cipher.getAuthTag()]);
    // An empty list of Noise's own kind.
    const sealed = plaintext.sublist(0, 0);
    sealed.append(...[...plaintext].map((piece) => cipher.update(piece)), cipher.final(), cipher.getAuthTag());
    return sealed;
  },

  chaCha20Poly1305Decrypt(message, nonce, associated, key) {
    const sealed = message instanceof Uint8Array ? message : inOnePiece([...message]);
    const length = sealed.length - TAG_BYTES;
    if (length < 0) throw new Error('sent a message too short for its tag');
    const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
    if (associated.length > 0) decipher.setAAD(associated, { plaintextLength: length });
    decipher.setAuthTag(sealed.subarray(length));
    const plaintext = decipher.update(sealed.subarray(0, length));
    // Throws unless the tag is right.
    decipher.final();
    return plaintext;
  },
};
