import { Store } from '../../src/home/store.js';
import { Identity } from '../../src/model/keys.js';
import { assign, demote, promote, reserve } from '../../src/node/fleet/administration.js';
import { Authority } from '../../src/node/fleet/authority.js';
import { credentialId } from '../../src/trust/credentials.js';
import { Trust } from '../../src/trust/trust.js';
import { signing } from '../support/credentials.js';

const [issuer, admin, member] = Array.from({ length: 3 }, Identity.generate);
const MINUTE = 60_000;

/** An issuer with one admin and one member. `hear` gives it the admin's statements at a time. */
async function issuerWithAdmin() {
  let now = 0;
  const [store, trust] = [new Store(() => undefined), new Trust(issuer.publicKey, () => now)];
  const authority = new Authority(issuer, store, trust);
  for (const [name, { publicKey }] of Object.entries({ admin, member }))
    await authority.publish(authority.ownFleet, authority.admission(authority.ownFleet, publicKey, name, {}));
  await promote(authority, 'admin');
  const hear = async (time, ...statements) => {
    now = time;
    trust.learn(statements);
    await store.commit(statements.map((each) => ['heard', credentialId(each), time]));
  };
  const restarted = () => {
    const again = new Trust(issuer.publicKey, () => now);
    again.restore(store.table('credentials').values());
    return again;
  };
  return { authority, hear, restarted, byAdmin: signing(admin, authority.ownFleet.promotionOf(admin.publicKey).id) };
}

test('undoing a theft brings back the reservation and roles that the thief replaced', async () => {
  const { authority, hear, restarted, byAdmin } = await issuerWithAdmin();
  await hear(
    MINUTE,
    byAdmin.reservation('db', ['role:db'], 10),
    byAdmin.roles(member, { roles: ['db'], issuedAt: 10 }),
  );
  await hear(9 * MINUTE, byAdmin.reservation('db', [], 11), byAdmin.roles(member, { roles: [], issuedAt: 11 }));
  expect(authority.ownFleet.reservations.list).toEqual([]);

  await demote(authority, 'admin', 5 * MINUTE);
  const trust = restarted();
  expect([trust.fleets[0].reservations.list, trust.rolesOf(member.publicKey)]).toMatchObject([
    [{ name: 'db' }],
    ['db'],
  ]);
});

test("what the issuer takes over from an admin does not replace the issuer's own later word", async () => {
  const { authority, hear, restarted, byAdmin } = await issuerWithAdmin();
  await hear(MINUTE, byAdmin.reservation('db', ['fleet'], 10), byAdmin.roles(member, { roles: ['old'], issuedAt: 10 }));
  await assign(authority, 'member', ['new']);
  await reserve(authority, 'db', ['role:new'], {});
  await demote(authority, 'admin');
  const trust = restarted();
  expect([trust.fleets[0].reservations.list[0].for, trust.rolesOf(member.publicKey)]).toEqual([['role:new'], ['new']]);
});

test('a thief cannot fix a reservation for good, by having the issuer answer it with the last possible date', async () => {
  const { authority, hear, byAdmin } = await issuerWithAdmin();
  await hear(MINUTE, byAdmin.reservation('db', ['fleet'], 8e15 - 1));
  await expect(reserve(authority, 'db', ['role:db'], {})).rejects.toThrow('admin has dated a change');
  await demote(authority, 'admin');
  for (const role of ['role:db', 'role:new']) await reserve(authority, 'db', [role], {});
  expect(authority.ownFleet.reservations.list[0].for).toEqual(['role:new']);
});

test("a member that takes the issuer's name is not granted what is meant for the issuer", async () => {
  const { authority } = await issuerWithAdmin();
  const { ownFleet, trust } = authority;
  const { name } = ownFleet.charter;
  expect(trust.resolve(name, '--for')).toBe(issuer.publicKey);
  await authority.publish(ownFleet, authority.admission(ownFleet, member.publicKey, name, {}));
  expect(() => trust.resolve(name, '--for')).toThrow('more than one member is called');
});
