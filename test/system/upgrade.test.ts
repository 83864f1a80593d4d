// A fleet that runs 0.1.0 moves to this version. `RELEASED_BUILD` names a built checkout of it; otherwise one is built.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BIN, Home, ROOT } from '../support/cli.js';
import { homeWithClock } from '../support/clock.js';
import { sees } from '../support/fleet.js';
import { eventually } from '../support/wait.js';

const RELEASE = '72b3d97';
let built = process.env.RELEASED_BUILD;

beforeAll(() => {
  if (built) return;
  built = mkdtempSync(join(tmpdir(), 'leyline-release-'));
  // npm's settings for this `npm run` would point the install back at this checkout.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(config_(local_)?prefix|package_)/i.test(name)),
  );
  const script = `git -C "$1" archive ${RELEASE} | tar -x && npm ci --ignore-scripts --loglevel=error && node scripts/build.js`;
  execFileSync('sh', ['-ec', script, 'sh', ROOT], { cwd: built, env });
}, 300_000);

afterAll(() => process.env.RELEASED_BUILD ?? rmSync(built, { recursive: true, force: true }));

const released = () => Object.assign(new Home(), { bin: join(built, 'bin/leyline.js') });

async function member(home, issuer, name, ...terms) {
  await home.serve();
  await home.register(name, '--tag', 'ok');
  await home.json(['join', (await issuer.json(['invite', ...terms])).token, '--name', name]);
  return Object.assign(home, { name });
}

async function releasedFleet() {
  const issuer = Object.assign(await released().serve(), { name: 'issuer' });
  await issuer.register('issuer');
  return [
    issuer,
    await member(released(), issuer, 'a'),
    await member(released(), issuer, 'b', '--tag', 'ok', '--valid', '1d'),
  ];
}

async function upgrade(node) {
  await node.stop();
  node.bin = BIN;
  await node.serve();
}

test.each([
  ['first', [0, 1, 2]],
  ['last', [2, 1, 0]],
])(
  'a fleet upgrades one host at a time, the issuer %s, with its services visible throughout',
  async (_, order) => {
    const nodes = await releasedFleet();
    const [issuer, a, b] = nodes;
    const [gone, laptop] = [await member(released(), issuer, 'gone'), released()];
    await b.register('out-of-scope');
    await laptop.join(issuer);
    await issuer.json(['trust', 'revoke', 'gone']);
    await a.json(['keys', 'rotate']);
    const { token } = await issuer.json(['invite']);
    const viewOf = (node) => ['a', 'b', 'issuer', ...(node === b ? ['out-of-scope'] : [])];
    for (const node of nodes) await sees(node, viewOf(node));

    for (const host of order.map((index) => nodes[index])) {
      const watchers = await Promise.all(nodes.filter((node) => node !== host).map((node) => node.watch()));
      await upgrade(host);
      for (const node of [...nodes, laptop]) await sees(node, viewOf(node));
      // The released version withdraws a host's own services as it stops. No other host's may so much as flicker.
      const removed = watchers.flatMap(({ lines }) => lines.filter(({ type }) => type === 'removed'));
      expect(removed.filter(({ service }) => service.providerPubkey !== host.key)).toEqual([]);
      for (const watcher of watchers) await watcher.kill();
    }

    laptop.bin = BIN;
    await sees(laptop, viewOf(laptop));
    await new Home().json(['join', token, '--name', 'late']);
    const members = (await b.json(['trust', 'members'])).filter(({ name }) => /^(a|b|gone|late)$/.test(name));
    expect(members).toMatchObject([
      { name: 'a', publicKey: a.key, state: 'active' },
      { name: 'b', tags: ['ok'], expiresAt: expect.any(Number) },
      { name: 'gone', publicKey: gone.key, state: 'revoked' },
      { name: 'late' },
    ]);
    for (const node of nodes) expect((await node.json(['status'])).share).toBe('none');
  },
  120_000,
);

test('a released node keeps its links, trusts a member with roles, and refuses the kinds that it does not know', async () => {
  const [issuer, a, old] = await releasedFleet();
  for (const node of [issuer, a]) await upgrade(node);
  await sees(old, ['a', 'b', 'issuer']);
  const logged = old.node.stderr.length;

  await member(new Home(), issuer, 'with-role', '--role', 'db');
  const reader = await member(new Home(), issuer, 'reader', '--read-only');
  await member(released(), issuer, 'joined-old');
  expect((await issuer.run(['trust', 'promote', 'a'])).stderr).toContain('until leyline is upgraded');
  await issuer.json(['trust', 'reserve', 'db', '--for', 'role:db']);
  await member(new Home(), a, 'by-admin');

  await sees(old, ['a', 'b', 'issuer', 'joined-old', 'with-role']);
  await sees(a, ['a', 'b', 'by-admin', 'issuer', 'joined-old', 'with-role']);
  expect(await reader.names('--name', 'b')).toContain('b');
  expect(old.node.stderr.slice(logged)).not.toMatch(/malformed|forged/);

  await issuer.json(['trust', 'revoke', 'with-role']);
  await issuer.json(['keys', 'rotate']);
  await sees(old, ['a', 'b', 'issuer', 'joined-old']);
}, 120_000);

test('a membership that the released version shortened does not come back from a copy of the longer one', async () => {
  const issuer = Object.assign(homeWithClock(), { bin: released().bin });
  await issuer.serve();
  const host = await member(released(), issuer, 'host');
  await host.stop();
  const copy = new Home();
  for (const name of ['identity.json', 'trust.json', 'state/journal'])
    cpSync(join(host.path, name), join(copy.path, name));
  await host.join(issuer, '--valid', '1h');

  await upgrade(issuer);
  issuer.stepTo(3 * 3_600_000);
  await eventually(async () => expect(await issuer.json(['trust', 'members'])).toHaveLength(1));
  expect(await copy.fails(['discover', '--name', 'none'])).toMatchObject({ exit: 4 });
  expect(await issuer.json(['trust', 'members'])).toHaveLength(1);
});
