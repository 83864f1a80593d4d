import { join } from 'node:path';
import { serve } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';

const post = (node, body) => node.http('/v1/services', { method: 'POST', body });
const runsOf = (watcher) => watcher.lines.map((services) => services.map(({ name }) => name).join());

test('watch --exec gives a command the matches at the start and after changes, one run at a time', async () => {
  const node = await serve();
  const lock = join(temporaryDirectory(), 'lock');
  const watcher = node.start(['watch', '--tag', 't', '--exec', `mkdir ${lock} && cat && sleep 0.3 && rmdir ${lock}`]);
  await watcher.until(({ stdout }) => stdout === '[]\n');
  const names = ['d', 'c', 'b', 'a'];
  for (const name of names) await post(node, { name, tags: ['t'] });
  await post(node, { name: 'other' });
  await watcher.until(() => runsOf(watcher).at(-1) === 'a,b,c,d');
  await node.json(['drain', 'b']);
  await watcher.until(() => runsOf(watcher).at(-1) === 'a,c,d');
  expect(watcher.stderr).toBe('');
  expect(runsOf(watcher).length).toBeLessThan(2 + names.length);
});

test('watch --exec tries a failed command again, and gives it no empty list while the node is away', async () => {
  const node = await serve();
  await post(node, { name: 'a' });
  const tried = join(temporaryDirectory(), 'tried');
  const watcher = node.start(['watch', '--exec', `test -e ${tried} && cat || { touch ${tried}; exit 7; }`]);
  await watcher.until(({ stdout }) => stdout.endsWith('\n'));
  expect(watcher.stderr).toContain('exit 7');
  await node.node.kill();
  await node.serve();
  await post(node, { name: 'b' });
  await watcher.until(() => runsOf(watcher).at(-1) === 'a,b');
  expect(runsOf(watcher)).not.toContain('');
  expect(await node.fails(['watch', '--exec', ' '])).toMatchObject({ exit: 2 });
});
