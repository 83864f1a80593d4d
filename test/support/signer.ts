// Signs records from the written format alone, with none of the product's code.
import { createPrivateKey, createPublicKey, randomBytes, sign } from 'node:crypto';
import { base58btc } from 'multiformats/bases/base58';

export function canonical({ signature: _, ...record }) {
  return JSON.stringify(Object.fromEntries(Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1))));
}

export class Signer {
  constructor(privateKey = randomBytes(32).toString('hex')) {
    this.privateKey = privateKey;
    this.secret = createPrivateKey({
      key: Buffer.from(`302e020100300506032b657004220420${privateKey}`, 'hex'),
      format: 'der',
      type: 'pkcs8',
    });
    this.key = createPublicKey(this.secret).export({ format: 'der', type: 'spki' }).toString('hex').slice(-64);
    this.peerId = base58btc.baseEncode(Buffer.from(`002408011220${this.key}`, 'hex'));
  }

  sign(record) {
    const text = (record.kind ? `leyline/${record.kind}/1\n` : '') + canonical(record);
    return { ...record, signature: sign(null, Buffer.from(text), this.secret).toString('hex') };
  }

  descriptor(name, fields = {}) {
    const identity = {
      id: randomBytes(16).toString('hex'),
      providerPubkey: this.key,
      providerPeerId: this.peerId,
      multiaddrs: [],
    };
    return this.sign({
      name,
      tags: [],
      description: '',
      metadata: {},
      advertisedAt: Date.now(),
      ttl: 300_000,
      ...identity,
      ...fields,
    });
  }
}
