// What a fleet keeps from those outside it, and from those that it has put out.
import { Home, serve } from '../support/cli.js';
import { fleet, sees } from '../support/fleet.js';
import { eventually } from '../support/wait.js';

/** What a home with no node can read at a node, both by asking once and by keeping a link. */
async function readAt(home, node, wait = '1s') {
  const asking = ['discover', '--json', '--peer', node.address, '--trust', node.key];
  const runs = await Promise.all([asking, [...asking, '--wait', wait]].map((args) => home.run(args)));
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

test('a node leaves the DHT as it founds a fleet', async () => {
  const hub = await serve();
  const [node, seeker] = [await serve('--peer', hub.address), new Home()];
  await node.register('api');
  await node.allow({ key: (await seeker.json(['keys', 'gen'])).publicKey });
  const found = () => seeker.names('--peer', hub.address, '--trust', node.key);
  await eventually(async () => expect(await found()).toEqual(['api']));
  await node.json(['invite']);
  await eventually(async () => expect(await found()).toEqual([]));
});

test('a revoked or blocked key reads nothing, even where strangers read all', async () => {
  const issuer = await serve('--share', 'all');
  const [laptop, blocked] = [new Home(), new Home()];
  await Promise.all([issuer.register('hub'), laptop.join(issuer)]);
  await issuer.json(['trust', 'block', (await blocked.json(['keys', 'gen'])).publicKey]);
  await issuer.json(['trust', 'revoke', (await laptop.json(['keys', 'show'])).publicKey]);
  expect(await readAt(new Home(), issuer, '20s')).toEqual([['hub'], ['hub']]);
  expect((await Promise.all([laptop, blocked].map((home) => readAt(home, issuer)))).flat(2)).toEqual([]);
});

test('a revocation beats an allow, and the revoked node does not call the fleet empty', async () => {
  const [issuer, member] = await fleet('api');
  await issuer.allow(member, '--label', 'x');
  await issuer.json(['trust', 'revoke', 'x']);
  expect(await issuer.names()).toEqual(['issuer']);
  await sees(member, ['api']);
  expect(await member.fails(['discover', '--name', 'issuer'])).toMatchObject({ exit: 4 });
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
