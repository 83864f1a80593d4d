import { succeed } from '../../src/trust/credentials.js';
import { Identity } from '../../src/model/keys.js';
import { signing, trusting, verdict } from '../support/credentials.js';
import { seeded } from '../support/random.js';
import { Signer } from '../support/signer.js';

const [issuer, member, next, rival, other] = Array.from({ length: 5 }, Identity.generate);
const certificate = (by, key, terms) => signing(by).certificate(key, terms);
const revoke = (by, publicKey) => signing(by).revocation({ publicKey });

test('only an issuer can certify or revoke', () => {
  const trust = trusting([[issuer, { issuer: true }], [rival]]);
  trust.learn([
    certificate(issuer, member),
    certificate(member, other),
    certificate(rival, other),
    revoke(rival, member.publicKey),
    revoke(member, issuer.publicKey),
  ]);
  expect([issuer, member, other].map((each) => verdict(trust, each))).toEqual(['trusted', 'trusted', 'untrusted']);
  expect([...trust.ledger.all].length).toBe(1);
});

test('credentials come to the same verdict in any order', () => {
  const credentials = [
    certificate(issuer, member),
    succeed(member, next),
    succeed(issuer, other),
    certificate(other, member),
    revoke(other, member.publicKey),
    certificate(other, rival),
  ];
  for (let seed = 0; seed < 20; seed++) {
    const trust = trusting([[issuer, { issuer: true }]]);
    trust.learn(seeded(seed).shuffled(credentials));
    expect([issuer, other, member, next, rival].map((each) => verdict(trust, each))).toEqual([
      'rotated',
      'trusted',
      'revoked',
      'revoked',
      'trusted',
    ]);
  }
});

test('a key cannot name an unwilling successor, and so cannot pass on its block', () => {
  const trust = trusting([[member, { action: 'block' }], [other]]);
  const { acceptance } = succeed(member, next);
  expect(
    trust.learn([
      new Signer(member.revealPrivateKey()).sign({
        kind: 'succession',
        from: member.publicKey,
        to: other.publicKey,
        acceptance,
      }),
    ]),
  ).toBe(false);
  trust.learn([succeed(member, next)]);
  expect([other, next].map((each) => verdict(trust, each))).toEqual(['trusted', 'blocked']);
});

test('a successor keeps the expiry of its entry and of its membership', () => {
  let now = 0;
  const trust = trusting(
    [
      [issuer, { issuer: true }],
      [rival, { expiresAt: 20 }],
    ],
    () => now,
  );
  trust.learn([certificate(issuer, member, { expiresAt: 10 }), succeed(member, next), succeed(rival, other)]);
  const at = (time) => ((now = time), trust.tick(), [next, other].map((each) => verdict(trust, each)));
  expect([9, 10, 20].map(at)).toEqual([
    ['trusted', 'trusted'],
    ['trust-expired', 'trusted'],
    ['trust-expired', 'trust-expired'],
  ]);
});

test("an issuer's retired key can neither certify nor revoke, and two successors suspend its fleet", () => {
  const trust = trusting([[issuer, { issuer: true }]]);
  trust.learn([succeed(issuer, next), certificate(next, member)]);
  trust.learn([certificate(issuer, other), revoke(issuer, member.publicKey)]);
  expect([member, other].map((each) => verdict(trust, each))).toEqual(['trusted', 'untrusted']);
  trust.learn([succeed(issuer, rival)]);
  expect([next, rival, member].map((each) => verdict(trust, each))).toEqual([
    'key-conflict',
    'key-conflict',
    'untrusted',
  ]);
});

test('a loop of successions retires every key in it', () => {
  const trust = trusting([[member]]);
  trust.learn([succeed(member, next), succeed(next, member)]);
  expect([member, next].map((each) => verdict(trust, each))).toEqual(['rotated', 'rotated']);
});

test('a line of successions cannot grow without end, or crowd out a conflict', () => {
  const trust = trusting([[member]]);
  const line = [member, ...Array.from({ length: 70 }, Identity.generate)];
  trust.learn([succeed(line[0], line[1]), ...line.slice(2).map((to, index) => succeed(line[index + 1], to))]);
  expect([...trust.ledger.all].length).toBe(63);
  trust.learn([succeed(member, rival)]);
  expect(verdict(trust, line[63])).toBe('key-conflict');
});
