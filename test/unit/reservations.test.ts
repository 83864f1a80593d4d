// Reserved names, and how far the word of another fleet goes.
import { reservedForm } from '../../src/trust/reservations.js';
import { signing, trusting, verdict } from '../support/credentials.js';
import {
  issuer,
  admin,
  second,
  member,
  other,
  rival,
  byIssuer,
  byAdmin,
  fleetWith,
  verdicts,
  whyNot,
} from '../support/small-fleet.js';

test('one fleet cannot revoke the issuer of another, and a scoped fleet gives no roles and binds no outsider', () => {
  const trust = trusting([[issuer, { issuer: true }], [rival, { issuer: true, tags: ['x'] }], [other]]);
  const byRival = signing(rival);
  trust.learn([
    byRival.revocation(issuer),
    byRival.certificate(member),
    byRival.roles(member, { roles: ['ops'] }),
    byRival.reservation('db', ['role:ops']),
  ]);
  expect([verdict(trust, issuer), trust.rolesOf(member.publicKey), whyNot(trust, other, 'db')]).toEqual([
    'trusted',
    [],
    undefined,
  ]);
});

test.each([
  ['db', ['db', 'DB', 'Db.', '_db', 'dé'.replace('é', 'b\u0301'), ' db ', 'db数'], ['db2', 'mydb', 'd-b']],
  ['Route Planner', ['route-planner', 'ROUTE_PLANNER', 'route.planner'], ['routeplanner']],
  ['prod_*', ['prod-api', 'PROD api', 'prod.db'], ['production', 'api']],
  ['数据*', ['数据库'], ['api']],
  ['数据库', ['数据库'], ['天气']],
])('reserving %j covers %j and not %j', (pattern, covered, free) => {
  const trust = fleetWith([
    byIssuer.certificate(member),
    byIssuer.reservation(reservedForm(pattern), [admin.publicKey]),
  ]);
  expect([...covered, ...free].filter((name) => whyNot(trust, member, name))).toEqual(covered);
  expect(covered.filter((name) => whyNot(trust, admin, name))).toEqual([]);
});

test('the whole name decides a reservation, or else the longest pattern', () => {
  const trust = fleetWith([
    byIssuer.certificate(member),
    byIssuer.reservation('*', [admin.publicKey]),
    byIssuer.reservation('ci-*', ['fleet']),
    byIssuer.reservation('ci-db', [admin.publicKey]),
  ]);
  expect(['api', 'ci-job', 'ci-db'].map((name) => whyNot(trust, member, name))).toEqual([
    'reserved',
    undefined,
    'reserved',
  ]);
});

test('an admin can assign roles and reserve names', () => {
  const trust = fleetWith([
    byIssuer.certificate(member),
    byIssuer.reservation('db', [issuer.publicKey]),
    byAdmin.roles(member, { roles: ['db'] }),
    byAdmin.reservation('db', ['role:db'], 2),
  ]);
  expect([member, issuer].map((each) => whyNot(trust, each, 'db'))).toEqual([undefined, 'reserved']);
});

test('a scoped fleet cannot hide a key that is trusted on other grounds, by certifying it and reserving its names', () => {
  const trust = trusting([[issuer, { issuer: true }], [rival, { issuer: true, tags: ['x'] }], [other]]);
  const byRival = signing(rival);
  const keys = [issuer, member, other, { publicKey: trust.self }, second];
  trust.learn([
    byIssuer.certificate(member),
    ...keys.map((each) => byRival.certificate(each)),
    byRival.reservation('*', ['role:nobody']),
  ]);
  const isHidden = ({ publicKey }) => trust.standing(publicKey).whyNot?.({ name: 'db', tags: ['x'] }) === 'reserved';
  expect([...keys, rival].map(isHidden)).toEqual([false, false, false, false, true, true]);
});

test('a fleet that was accepted for a time reserves nothing after it', () => {
  let now = 0;
  const trust = trusting([[rival, { issuer: true, expiresAt: 10 }], [other]], () => now);
  trust.learn([signing(rival).reservation('db', ['role:db'])]);
  expect(whyNot(trust, other, 'db')).toBe('reserved');
  now = 10;
  trust.tick();
  expect(whyNot(trust, other, 'db')).toBeUndefined();
});

test('a scoped fleet can revoke a key that is only allowed, and not a member of another fleet', () => {
  const trust = trusting([[issuer, { issuer: true }], [rival, { issuer: true, tags: ['x'] }], [other]]);
  trust.learn([byIssuer.certificate(member), ...[member, other].map((each) => signing(rival).revocation(each))]);
  expect(verdicts(trust, member, other)).toEqual(['trusted', 'revoked']);
});
