import { Resolver } from 'node:dns/promises';
import { serve } from '../support/cli.js';
import { eventually } from '../support/wait.js';

test.each([
  ['through a node', false],
  ['with no node', true],
])('DNS, and a watch %s, are never left empty by being cut off for longer than a TTL', async (_, ownClient) => {
  const providers = [await serve(), await serve()];
  const consumer = await serve('--dns', '0', ...providers.flatMap(({ address }) => ['--peer', address]));
  for (const provider of providers) await consumer.allow(provider);
  await providers[0].register('db', '--url', 'tcp://10.0.0.9:5432', '--ttl', '12s');
  await providers[1].register('expires-later', '--ttl', '15s');
  const resolver = new Resolver({ tries: 1 });
  resolver.setServers([consumer.status.dns]);
  const asClient = providers.flatMap(({ address }) => ['--peer', address]);
  const watcher = await consumer.watch('--name', 'db', ...(ownClient ? asClient : []));

  for (const { node } of providers) node.child.kill('SIGSTOP');
  await eventually(async () => (await consumer.http('/v1/services?name=expires-later')).status === 503, 30_000);
  expect((await consumer.json(['status'])).state).toBe('cut-off');
  for (const { node } of providers) node.child.kill('SIGCONT');
  const answers = new Set();
  const ask = () => resolver.resolve4('db.service.leyline').then(String, ({ code }) => code);
  await eventually(async () => answers.add(await ask()).has('10.0.0.9'), 20_000, 0);
  expect(answers).not.toContain('ENOTFOUND');
  await providers[0].register('db-2');
  await watcher.sees('added', 'db-2');
  expect(watcher.lines.map(({ type }) => type)).toEqual(['added', 'synced', 'added']);

  await providers[0].json(['unregister', 'db']);
  await watcher.sees('removed', 'db');
});
