import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { Identity, isStrongKey, publicIdentity, spelledKey } from '../../src/model/keys.js';
import { readService } from '../../src/model/service.js';
import { sign, signedText } from '../../src/model/signing.js';
import { verifyDescriptors } from '../../src/model/verify.js';
import { Signer } from '../support/signer.js';

const { identity: known, cases } = JSON.parse(
  readFileSync(new URL('../fixtures/descriptors.json', import.meta.url), 'utf8'),
);
const identity = new Identity(known.privateKey);
const isValid = async (descriptor) => (await verifyDescriptors([descriptor]))[0].valid;

test('the known key has the stated public key, peer ID and fingerprint', () => {
  const { privateKey, ...expected } = known;
  expect(publicIdentity(identity.publicKey)).toEqual(expected);
  expect(spelledKey(known.peerId)).toBe(known.publicKey);
  expect(JSON.stringify(identity)).not.toContain(privateKey);
});

test.each(cases)('vector "$name" is valid: $valid', async ({ descriptor, valid, signedText: text }) => {
  expect(await isValid(descriptor)).toBe(valid);
  if (!valid) return;
  expect(signedText(descriptor)).toBe(text);
  expect(sign(identity, descriptor).record.signature).toBe(descriptor.signature);
});

test('small-order and invalid keys are refused, though they would verify any message', async () => {
  const weak = [
    `01${'00'.repeat(31)}`,
    `ec${'ff'.repeat(30)}7f`,
    '00'.repeat(32),
    `ee${'ff'.repeat(30)}7f`,
    `02${'00'.repeat(31)}`,
  ];
  expect(weak.filter(isStrongKey)).toEqual([]);
  const forged = { ...cases[0].descriptor, providerPubkey: weak[0], signature: `01${'00'.repeat(63)}` };
  expect(await verifyDescriptors([forged])).toMatchObject([{ valid: false, reason: 'weak-key' }]);
});

test('any service signs as an independent signer would, survives sorting its keys, and fails once changed', async () => {
  const word = fc.string({ unit: 'binary', minLength: 1, maxLength: 12 }).filter((text) => text.trim());
  const service = fc.record({
    name: word,
    tags: fc.array(word),
    description: fc.string({ unit: 'binary' }),
    metadata: fc.dictionary(fc.oneof(word, fc.constantFrom('__proto__', '10', '9', '\uffff', '😀')), word),
  });
  const sortedLikeJq = (object) =>
    `{${Object.keys(object)
      .sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)))
      .map(
        (key) =>
          `${JSON.stringify(key)}:${key === 'metadata' && typeof object[key] === 'object' ? sortedLikeJq(object[key]) : JSON.stringify(object[key])}`,
      )}}`;
  await fc.assert(
    fc.asyncProperty(service, fc.constantFrom('name', 'description', 'extra'), async (input, field) => {
      const unsigned = { ...cases[0].descriptor, ...readService(input, 'service') };
      const descriptor = JSON.parse(sign(identity, unsigned).bytes);
      expect(descriptor.signature).toBe(new Signer(known.privateKey).sign(unsigned).signature);
      expect(await isValid(JSON.parse(sortedLikeJq(descriptor)))).toBe(true);
      expect(await isValid({ ...descriptor, [field]: `${descriptor[field]}!` })).toBe(false);
    }),
    { seed: 1, numRuns: 150 },
  );
});
