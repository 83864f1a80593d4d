import { Home, serve } from '../support/cli.js';
import { fleet, roster, sees, withPass } from '../support/fleet.js';
import { eventually } from '../support/wait.js';

test('with the issuer stopped, an admin invites, makes a pass and revokes; demoting it keeps what it did', async () => {
  const [issuer, admin, old] = await fleet('admin', 'old');
  await issuer.json(['trust', 'promote', 'admin']);
  await issuer.stop();

  const fresh = await serve();
  await fresh.register('fresh');
  await fresh.join(admin);
  await admin.json(['trust', 'revoke', 'old']);
  const job = withPass((await admin.json(['pass', '--name', 'ci'])).pass);
  expect(await admin.fails(['trust', 'promote', fresh.key])).toMatchObject({ exit: 1 });
  for (const home of [fresh, job]) await sees(home, ['admin', 'fresh']);
  expect(await fresh.json(['trust', 'members'])).toMatchObject([
    { kind: 'issuer', up: false },
    { name: 'admin', kind: 'admin', up: true, services: 1, since: expect.any(Number), version: expect.any(String) },
    { name: 'old', state: 'revoked' },
    { publicKey: fresh.key, kind: 'member', up: true },
    { name: 'ci', kind: 'pass' },
  ]);

  await admin.json(['keys', 'rotate']);
  await issuer.serve();
  await sees(issuer, ['admin', 'fresh', 'issuer']);
  expect((await issuer.run(['trust', 'demote', 'admin'])).stderr).toContain('revoked old');
  for (const home of [fresh, job]) await sees(home, ['admin', 'fresh', 'issuer']);
  expect(await admin.fails(['invite'])).toMatchObject({ exit: 2 });
  expect((await old.json(['status'])).warnings).toMatchObject([{ check: 'membership' }]);
});

test("revoking a stolen admin key with --since undoes the thief's members and revocations", async () => {
  const [issuer, admin, victim] = await fleet('admin', 'victim');
  await issuer.json(['trust', 'promote', 'admin']);
  await new Home().join(admin);
  await admin.json(['trust', 'revoke', 'victim']);
  await eventually(async () =>
    expect(await roster(issuer)).toEqual(['issuer active', 'admin active', 'member revoked', 'member active']),
  );

  await issuer.json(['trust', 'revoke', 'admin', '--since', '1h']);
  expect(await roster(issuer)).toEqual(['issuer active', 'member revoked', 'member active']);
  await sees(victim, ['issuer', 'victim']);
});
