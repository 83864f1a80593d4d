import { Identity } from '../../src/model/keys.js';
import { countOpinions } from '../../src/node/opinions.js';
import { succeed } from '../../src/trust/credentials.js';
import { admits, resolveWho } from '../../src/trust/who.js';
import { inParcels, unpack } from '../../src/trust/wire.js';
import { signing, trusting, verdict } from '../support/credentials.js';
import { seeded } from '../support/random.js';
import { Signer } from '../support/signer.js';
import {
  issuer,
  admin,
  second,
  member,
  other,
  next,
  rival,
  TERM,
  LATER_TERM,
  byIssuer,
  byAdmin,
  fleetWith,
  verdicts,
  whyNot,
} from '../support/small-fleet.js';

const HOUR = 3_600_000;

/** Statements by every key about every key, so that most are void and many contradict each other. */
function racingCredentials(dice, keys) {
  const [founder] = keys;
  const credentials = [];
  for (let count = 0; count < 30; count++) {
    const [signer, subject] = [dice.chance(0.4) ? founder : dice.pick(keys), dice.pick(keys.slice(1))];
    const by = signing(
      signer,
      signer === founder || dice.chance(0.2) ? undefined : dice.pick([TERM, TERM, LATER_TERM]),
    );
    const dates = { issuedAt: dice.below(4), expiresAt: dice.pick([undefined, undefined, undefined, 5, 50]) };
    const make = dice.pick([
      () => by.certificate(subject, dates),
      () => by.certificate(subject, dates),
      () => by.reader(subject, dates),
      () => by.revocation(subject),
      () => by.cutoff(subject, dates),
      () => by.roles(subject, { ...dates, roles: [dice.pick(['a', 'b'])] }),
      () => by.promotion(subject, { issuedAt: dates.issuedAt, id: dice.pick([TERM, TERM, LATER_TERM]) }),
      () => by.promotion(subject, { issuedAt: dates.issuedAt, id: TERM }),
      () => by.demotion(subject, { issuedAt: dates.issuedAt }),
      () => by.reservation('db', [dice.pick(['role:a', 'role:b'])], dates.issuedAt),
      () => signing(subject).departure(subject, dates),
    ]);
    credentials.push(make());
  }
  for (let count = dice.below(3); count > 0; count--) {
    const [from, to] = dice.shuffled(keys);
    credentials.push(succeed(from, to));
  }
  return credentials;
}

test('any order of the same credentials gives the same trust, though promotions, demotions and rotations race', () => {
  const outcomes = new Set();
  const keys = [1, 2, 3, 4, 5].map((digit) => new Identity(String(digit).repeat(64)));
  for (let seed = 0; seed < Number(process.env.TRUST_SEEDS ?? 40); seed++) {
    const dice = seeded(seed);
    const credentials = racingCredentials(dice, keys);
    const summary = (deliver) => {
      const trust = trusting([[keys[0], { issuer: true }]], () => 10);
      deliver(trust);
      return keys.map((each) => [
        verdict(trust, each),
        trust.rolesOf(each.publicKey),
        whyNot(trust, each, 'db'),
        trust.fleets.some((fleet) => fleet.promotionOf(each.publicKey)),
      ]);
    };
    const expected = summary((trust) => trust.learn(credentials));
    const shuffled = summary((trust) => trust.learn(dice.shuffled(credentials)));
    // One at a time, a node turns away what does not yet concern it. Its next link offers everything again.
    const trickled = summary((trust) => {
      for (const each of dice.shuffled(credentials)) trust.learn([each]);
      trust.tick();
      trust.learn(dice.shuffled(credentials));
    });
    expect({ seed, shuffled, trickled }).toEqual({ seed, shuffled: expected, trickled: expected });
    for (const outcome of expected.flat(2)) outcomes.add(outcome);
  }
  for (const outcome of ['trusted', 'revoked', 'rotated', 'trust-expired', 'read-only', 'reserved', 'a', true])
    expect(outcomes).toContain(outcome);
});

test('an admin cannot promote, and cannot revoke, limit or demote the issuer or another admin', () => {
  const trust = fleetWith([
    byIssuer.certificate(second),
    byIssuer.promotion(second, { id: LATER_TERM }),
    byAdmin.certificate(member),
    byAdmin.promotion(member, { id: TERM }),
    ...[issuer, second].flatMap((each) => [
      byAdmin.revocation(each),
      byAdmin.reader(each, { issuedAt: 9 }),
      byAdmin.cutoff(each, { issuedAt: 9 }),
      byAdmin.demotion(each),
    ]),
  ]);
  expect(verdicts(trust, issuer, second, member)).toEqual(['trusted', 'trusted', 'trusted']);
  expect(whyNot(trust, second, 'api')).toBeUndefined();
  expect([second, member].map(({ publicKey }) => trust.fleets[1].promotionOf(publicKey)?.id)).toEqual([
    LATER_TERM,
    undefined,
  ]);
});

test('what a demoted admin signed is void, whatever its date, and stays void if it is promoted again', () => {
  const deeds = [
    byAdmin.certificate(other, { issuedAt: 0 }),
    byAdmin.revocation(member),
    byAdmin.reservation('db', ['role:x']),
  ];
  const trust = fleetWith([byIssuer.certificate(member), ...deeds]);
  expect([...verdicts(trust, other, member), whyNot(trust, admin, 'db')]).toEqual(['trusted', 'revoked', 'reserved']);
  for (const change of [byIssuer.demotion(admin), byIssuer.promotion(admin, { id: LATER_TERM, issuedAt: 3 })]) {
    trust.learn([change, ...deeds]);
    expect([...verdicts(trust, other, member), whyNot(trust, admin, 'db')]).toEqual([
      'untrusted',
      'trusted',
      undefined,
    ]);
  }
});

test('an admin cannot escape its demotion by rotating, and two successors suspend what it signed', () => {
  const rotated = [succeed(admin, next), signing(next, TERM).certificate(member), byAdmin.certificate(other)];
  expect(verdicts(fleetWith(rotated), member, other)).toEqual(['trusted', 'untrusted']);
  expect(verdict(fleetWith([...rotated, byIssuer.demotion(admin)]), member)).toBe('untrusted');
  expect(verdict(fleetWith([...rotated, succeed(admin, rival)]), member)).toBe('untrusted');
});

test('blocking an admin refuses the members that it certified', () => {
  const trust = fleetWith([byAdmin.certificate(member)]);
  trust.setEntries([...trust.entries, { publicKey: admin.publicKey, action: 'block' }]);
  expect(verdict(trust, member)).toBe('untrusted');
});

test('an expired certificate is not passed on, is dropped after an hour, and does not bring back a longer one', () => {
  let now = 0;
  const [longer, shorter] = [
    byIssuer.certificate(member),
    byIssuer.certificate(member, { issuedAt: 2, expiresAt: 10 }),
  ];
  const trust = fleetWith([longer, shorter, byIssuer.cutoff(member, { issuedAt: 2 })], () => now);
  const stateAt = (time) => {
    now = time;
    trust.tick();
    trust.learn([longer, shorter]);
    return [verdict(trust, member), trust.current.includes(shorter), [...trust.ledger.all].includes(shorter)];
  };
  expect([5, 10, 10 + HOUR].map(stateAt)).toEqual([
    ['trusted', true, true],
    ['trust-expired', false, true],
    ['untrusted', false, false],
  ]);
});

test('a WHO follows rotations and roles, and names no key that is not trusted', () => {
  const trust = fleetWith([byIssuer.certificate(member, { name: 'web' }), byAdmin.roles(member, { roles: ['ops'] })]);
  const who = ['web', 'Role:OPS', 'fleet'].map((text) => resolveWho(trust, text, '--allow'));
  expect(who).toEqual([member.publicKey, 'role:ops', 'fleet']);
  expect(() => resolveWho(trust, 'role:', '--allow')).toThrow('is not a role');
  const admitted = ({ publicKey }) => who.map((each) => admits(trust, [each], publicKey));
  trust.learn([succeed(member, next)]);
  expect([member, next, admin, other].map(admitted)).toEqual([
    [false, false, false],
    [true, true, true],
    [false, false, true],
    [false, false, false],
  ]);
  trust.learn([byAdmin.revocation(member)]);
  expect(admitted(next)).toEqual([false, false, false]);
});

test('unknown kinds are ignored, and unknown fields are kept and travel apart from the basic credentials', () => {
  const signer = new Signer(issuer.revealPrivateKey());
  const base = { issuer: issuer.publicKey, name: 'm', issuedAt: 1 };
  const extended = [
    signer.sign({ ...base, kind: 'certificate', member: member.publicKey, colour: 'red' }),
    signer.sign({ ...base, kind: 'visitor', member: other.publicKey }),
  ];
  const trust = fleetWith(unpack({ credentials: [], extended }));
  expect(verdicts(trust, member, other)).toEqual(['trusted', 'untrusted']);
  expect(inParcels(trust.current)).toEqual([
    { credentials: [byIssuer.certificate(admin)], extended: [byIssuer.promotion(admin, { id: TERM }), extended[0]] },
  ]);
});

test("an issuer's rotation that spans several frames never leaves a member untrusted", () => {
  const members = Array.from({ length: 80 }, Identity.generate);
  const [before, after] = [issuer, next].map((by) => members.map((each) => signing(by).certificate(each)));
  const trust = fleetWith(before);
  const seen = [];
  trust.on('change', () => seen.push(members.slice(1).every(({ publicKey }) => trust.trusts(publicKey))));
  const parcels = inParcels([succeed(members[0], other), ...after, succeed(issuer, next)]);
  for (const parcel of parcels) trust.learn(unpack(parcel), parcel.more);
  expect([parcels.length > 1, seen, verdict(trust, other)]).toEqual([true, [true], 'trusted']);
});

test('an admin can make a node hold only so much', () => {
  const tags = Array(128).fill('\0'.repeat(128));
  const members = Array.from({ length: 400 }, Identity.generate);
  const trust = fleetWith(members.map((each) => byAdmin.certificate(each, { tags })));
  expect(Math.floor(JSON.stringify(trust.current).length / 2 ** 20)).toBe(32);
  trust.learn([byIssuer.demotion(admin)]);
  trust.tick();
  expect([...trust.ledger.all]).toHaveLength(3);
});

test('a pass is named by its roles and by fleet', () => {
  const trust = fleetWith([byIssuer.reader(member), byIssuer.roles(member, { roles: ['ci'] })]);
  expect(['role:ci', 'fleet', 'role:db'].map((who) => admits(trust, [who], member.publicKey))).toEqual([
    true,
    true,
    false,
  ]);
});

test('a rotated pass stays read-only, and ends with its expiry or revocation', () => {
  const credentials = [byIssuer.reader(member, { expiresAt: 10 }), succeed(member, next)];
  const trust = fleetWith(credentials);
  expect([verdict(trust, member), whyNot(trust, next, 'db')]).toEqual(['rotated', 'read-only']);
  expect(
    verdict(
      fleetWith(credentials, () => 10),
      next,
    ),
  ).toBe('trust-expired');
  expect(verdict(fleetWith([...credentials, byIssuer.revocation(member)]), next)).toBe('revoked');
});

test('what a pass signs counts for nothing', () => {
  const signed = [signing(member), signing(member, TERM)].flatMap((by) => [
    by.certificate(member, { issuedAt: 9 }),
    by.revocation(admin),
    by.reservation('db', ['role:x']),
    by.departure(admin),
  ]);
  const trust = fleetWith([byIssuer.reader(member), ...signed]);
  expect([...trust.ledger.all]).toHaveLength(3);
});

test('a key cannot keep nodes writing by signing its departure again and again', () => {
  const trust = fleetWith([byIssuer.reader(member), byIssuer.revocation(member)]);
  const departures = Array.from({ length: 20 }, (_, count) => signing(member).departure(member, { count }));
  const learned = [];
  trust.on('learn', (credentials) => learned.push(...credentials));
  for (const each of departures.sort((a, b) => (a.signature < b.signature ? -1 : 1))) trust.learn([each]);
  expect(learned).toHaveLength(1);
});

test("an admin's statement does not replace one whose signature has the same nonce", () => {
  const first = byAdmin.reservation('db', ['role:db']);
  const later = byAdmin.reservation('db', [], 2);
  const trust = fleetWith([first]);
  // The signer chooses the first half of a signature. `restore` does not check the rest.
  trust.restore([{ ...later, signature: first.signature.slice(0, 64) + later.signature.slice(64) }]);
  expect([...trust.ledger.all]).toContain(first);
});

test('a member that has left can come back by rotating, unless it is revoked', () => {
  const credentials = [byIssuer.certificate(member), signing(member).departure(member), succeed(member, next)];
  expect(verdict(fleetWith(credentials), next)).toBe('trusted');
  expect(verdict(fleetWith([...credentials, byIssuer.revocation(member)]), next)).toBe('revoked');
});

test("an admin's revocations lapse while it is blocked or has two successors", () => {
  const credentials = [byIssuer.certificate(member), byAdmin.revocation(member)];
  const blocking = fleetWith(credentials);
  blocking.setEntries([...blocking.entries, { publicKey: admin.publicKey, action: 'block' }]);
  const forked = fleetWith([...credentials, succeed(admin, next), succeed(admin, rival)]);
  expect([blocking, forked].map((trust) => verdict(trust, member))).toEqual(['trusted', 'trusted']);
});

test('an admin gets no second opinion from itself, or from a member of its own that the asker did not know', () => {
  const trust = fleetWith([byAdmin.certificate(member), byIssuer.certificate(other)]);
  const count = ({ publicKey }, remembered = []) =>
    countOpinions(trust, [admin.publicKey, publicKey], new Set(remembered));
  expect([count(admin), count(member), count(member, [member.publicKey]), count(other)]).toEqual([1, 1, 2, 2]);
});
