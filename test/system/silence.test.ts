// Real nodes that are paused, frozen or cut off.
import { setTimeout as sleep } from 'node:timers/promises';
import { Home, pair, serve } from '../support/cli.js';
import { fleet, sees } from '../support/fleet.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

const removals = ({ lines }) => lines.filter(({ type }) => type === 'removed').map(({ service }) => service.name);

test('a provider that pauses for under two seconds is not removed, and one that freezes is', async () => {
  const { provider, consumer } = await pair();
  await provider.register('api');
  const watcher = await consumer.watch();
  // A node pings as it wakes, so these are how long after a ping each pause begins.
  for (const phase of [0, 950, 500, 980]) {
    await sleep(phase);
    provider.node.child.kill('SIGSTOP');
    await sleep(1800);
    provider.node.child.kill('SIGCONT');
  }
  expect(removals(watcher)).toEqual([]);
  provider.node.child.kill('SIGSTOP');
  expect((await watcher.sees('removed', 'api')).reason).toBe('unreachable');
});

test('a node whose links are relaxed still drops a frozen provider, and only that one', async () => {
  const nodes = await fleet('a', 'b', 'c', 'd');
  for (const node of nodes) await sees(node, ['a', 'b', 'c', 'd', 'issuer']);
  await sleep(2000);
  const frozen = nodes.pop();
  const watchers = await Promise.all(nodes.map((node) => node.watch()));
  frozen.node.child.kill('SIGSTOP');
  await eventually(() => expect(watchers.map(removals)).toEqual(nodes.map(() => ['d'])), 10_000);
});

test('a node whose port is blocked keeps its providers, marked stale, and removes none when it opens', async () => {
  const lan = new Lan();
  const [first, second, consumer] = [await lan.host(), await lan.host(), await lan.host()];
  await first.serve();
  for (const node of [second, consumer]) await (await node.serve()).join(first);
  await Promise.all([first.register('api'), second.register('db')]);
  await sees(consumer, ['api', 'db']);
  const watcher = await consumer.watch();
  const state = async () => (await consumer.json(['status'])).state;

  for (const end of ['sport', 'dport']) consumer.drop(`tcp ${end} 9876`);
  // By then its links have been closed, and dialled again in vain.
  await eventually(async () => (await consumer.json(['peers'])).every(({ lastError }) => lastError === 'timed out'));
  expect([await consumer.names(), await state()]).toEqual([['api', 'db'], 'cut-off']);
  expect((await consumer.http('/v1/services?name=api')).headers['leyline-stale']).toBe('true');
  expect(await consumer.fails(['discover', '--name', 'other'])).toMatchObject({ exit: 4 });

  consumer.heal();
  await eventually(async () => (await consumer.json(['peers'])).every(({ connected }) => connected));
  expect([await consumer.names(), await state(), removals(watcher)]).toEqual([['api', 'db'], 'current', []]);
});

test('a command hears of a provider through a hub that it is given and does not trust', async () => {
  const hub = await serve('--share', 'all');
  const provider = await serve('--announce', '127.0.0.1:1', '--peer', hub.address);
  await hub.allow(provider);
  const lookUp = (...more) => new Home().names('--peer', hub.address, '--trust', provider.key, ...more);
  const waiting = lookUp('--wait', '20s');
  await provider.register('api');
  expect([await waiting, await lookUp()]).toEqual([['api'], ['api']]);
});
