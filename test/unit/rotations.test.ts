// How long a node keeps the successions of a key whose statements have gone.
import { Identity } from '../../src/model/keys.js';
import { succeed } from '../../src/trust/credentials.js';
import { signing, trusting, verdict } from '../support/credentials.js';

const [issuer, admin, member, next] = Array.from({ length: 4 }, Identity.generate);
const TERM = 'a'.repeat(32);
const byIssuer = signing(issuer);
const rotation = succeed(member, next);
const DAY = 86_400_000;

const joined = (now) => trusting([[issuer, { issuer: true }]], now);

test("the rotations of a demoted admin's members go with their certificates", () => {
  const trust = joined();
  const forgotten = [];
  trust.on('forget', (successions) => forgotten.push(...successions));
  trust.learn([byIssuer.promotion(admin, { id: TERM }), signing(admin, TERM).certificate(member), rotation]);
  expect(verdict(trust, next)).toBe('trusted');
  trust.learn([byIssuer.demotion(admin)]);
  trust.tick();
  expect([trust.current.includes(rotation), forgotten]).toEqual([false, [rotation]]);
  expect(trust.lineage.current(member.publicKey)).toBe(member.publicKey);
});

test.each([
  ['revoked', [byIssuer.revocation(member)], []],
  ['a member under its new key', [byIssuer.certificate(next)], []],
  ['given a name', [byIssuer.reservation('db', [member.publicKey])], []],
  ['blocked', [], [{ publicKey: member.publicKey, action: 'block' }]],
])('a rotation outlasts the certificate of a key that is %s', (_, statements, entries) => {
  let now = 0;
  const trust = joined(() => now);
  trust.setEntries([...trust.entries, ...entries]);
  const certificate = byIssuer.certificate(member, { expiresAt: 10 });
  trust.learn([certificate, rotation, ...statements]);
  now = DAY;
  trust.tick();
  expect([certificate, rotation].map((each) => [...trust.ledger.all].includes(each))).toEqual([false, true]);
});

test('a name that is reserved for a key stays with its successor on a node that never held the old certificate', () => {
  const credentials = [rotation, byIssuer.certificate(next), byIssuer.reservation('db', [member.publicKey])];
  const trust = joined();
  trust.learn(credentials);
  expect(trust.standing(next.publicKey).whyNot({ name: 'db', tags: [] })).toBeUndefined();
});
