import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { tryLock } from '../../src/home/lock.js';
import { homePaths } from '../../src/home/paths.js';
import { Home, LOOPBACK, serve } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';

test.each([
  ['short', 'home'],
  ['too long for a socket', 'x'.repeat(200)],
])('of many who try at once for a home whose path is %s, exactly one has the lock', async (_, name) => {
  const paths = homePaths(join(temporaryDirectory(), name));
  for (let round = 0; round < 20; round++) {
    const winners = (await Promise.all(Array.from({ length: 8 }, () => tryLock(paths)))).filter(Boolean);
    for (const unlock of winners) unlock();
    expect(winners).toHaveLength(1);
  }
});

test('a suspended node keeps the lock however often it is tried, and a killed one does not', async () => {
  const node = await serve();
  const paths = homePaths(node.path);
  node.node.child.kill('SIGSTOP');
  // More than a socket's queue holds.
  for (let tries = 0; tries < 600; tries++) expect(await tryLock(paths)).toBeUndefined();
  await node.node.kill();
  (await tryLock(paths))();
  if (process.platform === 'linux') expect(readdirSync(paths.lockSockets)).toEqual([]);
});

test('of nodes that start at once in the home of a killed one, one runs', async () => {
  const home = await new Home().serve();
  await home.node.kill();
  const rivals = Array.from({ length: 3 }, () => home.start(['serve', '--json', ...LOOPBACK]));
  await Promise.all(rivals.map((each) => each.until(({ stdout, code }) => stdout || code !== undefined)));
  expect(rivals.map(({ code }) => code).sort()).toEqual([1, 1, undefined]);
});
