// Running a fleet as a team: roles, reserved names and passes.
import { existsSync } from 'node:fs';
import { Home, freePort, serve } from '../support/cli.js';
import { fleet, roster, sees, withPass } from '../support/fleet.js';
import { eventually } from '../support/wait.js';

test('a reserved name is shown only from those that it is for, and its other providers are told', async () => {
  const [issuer, web] = await fleet('web');
  const db = await serve();
  await db.register('db');
  expect(await db.join(issuer, '--role', 'db')).toMatchObject({ roles: ['db'] });
  await web.register('DB');
  await eventually(async () => expect(await issuer.names('--name', 'db')).toHaveLength(2));

  await issuer.json(['trust', 'reserve', 'db', '--for', 'role:db']);
  for (const node of [issuer, web, db]) await sees(node, ['db', 'issuer', 'web']);
  expect((await web.run(['register', '--name', 'Db.'])).stderr).toContain('is reserved for role:db');
  expect(await db.hidden('--name', 'db')).toEqual(['reserved DB', 'reserved Db.']);

  await issuer.json(['trust', 'assign', db.key]);
  await sees(web, ['issuer', 'web']);
  await issuer.json(['trust', 'release', 'DB']);
  expect(await issuer.names('--name', 'db')).toHaveLength(3);
});

test('a read-only member sees the fleet and offers nothing, until it joins again as a full one', async () => {
  const [issuer] = await fleet();
  const laptop = await serve();
  await laptop.join(issuer, '--read-only');
  expect((await laptop.run(['register', '--name', 'db'])).stderr).toContain('read-only');
  expect([await laptop.names(), await issuer.names()]).toEqual([['db', 'issuer'], ['issuer']]);
  await laptop.join(issuer);
  await sees(issuer, ['db', 'issuer']);
});

test('a pass needs no home and no issuer, leaves nothing behind, cannot offer a service, and ends when revoked', async () => {
  const [issuer, web] = await fleet('web');
  const { pass, expiresAt } = await issuer.json(['pass', '--name', 'ci']);
  expect(Math.round((expiresAt - Date.now()) / 86_400_000)).toBe(90);
  await issuer.stop();
  const job = withPass(pass);
  expect(await Promise.all([job.names(), job.names('--wait', '20s')])).toEqual([['web'], ['web']]);
  expect(existsSync(job.path)).toBe(false);
  expect((await job.run([pass])).stderr).not.toContain(pass.slice(20, 60));
  const damaged = await withPass(pass.slice(0, -20)).fails(['discover']);
  expect([damaged.exit, JSON.stringify(damaged).includes(pass.slice(20, 60))]).toEqual([2, false]);

  const { key } = JSON.parse(Buffer.from(pass.split('.')[1], 'base64url'));
  const holder = Object.assign(new Home(), { env: { LEYLINE_KEY: key } });
  expect((await holder.run(['register', '--name', 'db', '--peer', web.address])).stderr).toContain('read-only');
  expect(await web.names()).toEqual(['web']);

  await issuer.serve();
  await sees(issuer, ['issuer', 'web']);
  const watcher = await job.watch();
  await issuer.json(['trust', 'revoke', 'ci']);
  expect(await watcher.done).toMatchObject({ code: 1, stdout: expect.not.stringContaining('"removed"') });
  expect(await job.fails(['discover'])).toMatchObject({ exit: 1, message: expect.stringContaining('was revoked') });
});

test('a token that has uses left renews a membership that has ended', async () => {
  const [issuer, job] = [await serve(), new Home()];
  const { token } = await issuer.json(['invite', '--uses', '5', '--valid', '2s']);
  const first = await job.json(['join', token]);
  await eventually(() => Date.now() > first.expiresAt);
  expect((await job.json(['join', token])).expiresAt).toBeGreaterThan(first.expiresAt);
  expect(await issuer.json(['trust', 'invites'])).toMatchObject([{ usesLeft: 3 }]);
});

test('invite on a member starts a second fleet only when told to', async () => {
  const [issuer, member] = await Promise.all([serve(), serve()]);
  await member.join(issuer);
  expect(await member.fails(['invite'])).toMatchObject({ exit: 2, hint: expect.stringContaining('--new-fleet') });
  expect(await member.json(['invite', '--new-fleet'])).toHaveProperty('token');
});

test('a host joins two fleets whose issuers have one name, and leaves one with no node running', async () => {
  const [first, second] = await Promise.all([serve(), serve()]);
  const host = new Home();
  for (const issuer of [first, second]) await host.join(issuer);
  expect(new Set((await host.json(['trust', 'list'])).map(({ label }) => label)).size).toBe(2);

  expect(await host.fails(['leave'])).toMatchObject({ exit: 2 });
  expect(await host.json(['leave', second.key])).toMatchObject({ told: 1 });
  expect(await roster(second)).toEqual(['issuer active', 'member left']);
});

test('a token still works, with --peer, once its issuer has moved', async () => {
  const [issuer, host] = [await serve(), new Home()];
  const { token } = await issuer.json(['invite']);
  await issuer.stop();
  await issuer.serve('--listen', `127.0.0.1:${await freePort()}`);
  expect(await host.json(['join', token, '--peer', issuer.address])).toMatchObject({ issuer: issuer.key });
});
