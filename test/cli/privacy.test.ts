// What a fleet keeps from those outside it, and from those that it has put out.
import { Home, serve } from '../support/cli.js';
import { fleet, sees } from '../support/fleet.js';

/** What a home with no node can read at a node, both by asking once and by keeping a link. */
async function readAt(home, node) {
  const asking = ['discover', '--json', '--peer', node.address, '--trust', node.key];
  const runs = await Promise.all([asking, [...asking, '--wait', '1s']].map((args) => home.run(args)));
  return runs.map(({ stdout }) => JSON.parse(stdout || '[]').map(({ name }) => name));
}

test('a node becomes private as it invites or joins, with no restart, and open again when it leaves', async () => {
  const [issuer, member] = await Promise.all([serve(), serve()]);
  await Promise.all([issuer.register('hub'), member.register('api')]);
  const linked = await serve('--peer', member.address);
  await linked.allow(member);
  await sees(linked, ['api']);

  await member.join(issuer);
  await sees(linked, []);
  for (const node of [issuer, member]) expect(await readAt(new Home(), node)).toEqual([[], []]);
  expect((await member.json(['status'])).share).toBe('none');
  expect(await new Home().fails(['discover', '--peer', member.address, '--trust', member.key])).toMatchObject({
    exit: 4,
  });

  expect(await member.json(['leave'])).toEqual({ issuer: issuer.key, told: 1 });
  expect([await member.names(), await issuer.names(), await member.json(['trust', 'list'])]).toEqual([
    ['api'],
    ['hub'],
    [],
  ]);
  await sees(linked, ['api']);
  await member.join(issuer);
  await sees(issuer, ['api', 'hub']);
});

test('a revoked or blocked key reads nothing, even where strangers read all, and a revocation beats an allow', async () => {
  const [issuer, member] = await Promise.all([serve('--share', 'all'), serve()]);
  const [laptop, blocked] = [new Home(), new Home()];
  await Promise.all([issuer.register('hub'), member.register('api'), member.join(issuer), laptop.join(issuer)]);
  await issuer.allow(member, '--label', 'x');
  await issuer.json(['trust', 'block', (await blocked.json(['keys', 'gen'])).publicKey]);
  await issuer.json(['trust', 'revoke', (await laptop.json(['keys', 'show'])).publicKey]);
  expect(await Promise.all([new Home(), laptop, blocked].map((home) => readAt(home, issuer)))).toEqual([
    [['hub'], ['hub']],
    [[], []],
    [[], []],
  ]);

  await sees(member, ['api', 'hub']);
  await issuer.json(['trust', 'revoke', 'x']);
  expect(await issuer.names()).toEqual(['hub']);
  await sees(member, ['api']);
  expect(await member.fails(['discover', '--name', 'hub'])).toMatchObject({ exit: 4 });
  expect((await issuer.fails(['trust', 'allow', member.key])).message).toContain('a revocation beats an allow');
});

test('a home with no node keeps the revocations that it learns', async () => {
  const [issuer, web] = await fleet('web');
  const laptop = new Home();
  await laptop.join(issuer);
  await web.stop();
  await issuer.json(['trust', 'revoke', 'web']);
  expect(await laptop.names()).toEqual(['issuer']);
  await issuer.stop();
  await web.serve();
  expect(await laptop.run(['discover', '--json'])).toMatchObject({ code: 4, stdout: '' });
});
