// A node that cannot know never says that nothing matches.
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { BIN, ENV, Home, file, freePort, httpRequest, pair, serve } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { dnsOf } from '../support/dns.js';
import { startNode } from '../support/library.js';
import { eventually } from '../support/wait.js';

async function searchOverMcp(home) {
  const client = new Client({ name: 'test', version: '1' });
  const args = [BIN, 'mcp', '--home', home.path];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, env: ENV }));
  later(() => client.close());
  return client.callTool({ name: 'search_services', arguments: { name: 'db' } });
}

test('a node that starts and hears nothing from the peer that it remembers says so in every interface', async () => {
  const { provider, consumer } = await pair();
  await provider.register('db', '--url', 'tcp://10.0.0.9:5432');
  const watcher = await consumer.watch('--name', 'db');
  await consumer.stop();
  provider.node.child.kill('SIGSTOP');
  const [library] = await Promise.all([startNode({ peers: [provider.address] }), consumer.serve('--dns', '0')]);
  await consumer.register('own');

  expect(await consumer.fails(['discover', '--name', 'db'])).toMatchObject({ exit: 4, code: 'not-current' });
  expect(await consumer.fails(['discover', '--format', 'prometheus'])).toMatchObject({ exit: 4 });
  for (const path of ['/v1/services', '/v1/services?name=db', '/v1/prometheus', '/v1/watch', '/v1/health'])
    expect([path, (await consumer.http(path)).status]).toEqual([path, 503]);
  expect(await consumer.http('/v1/services?name=own')).toMatchObject({
    status: 200,
    headers: { 'leyline-stale': 'true' },
  });
  expect(await dnsOf(consumer)('db')).toBe('ESERVFAIL');
  expect(await searchOverMcp(consumer)).toMatchObject({ isError: true });
  await expect(library.discoverServices({ name: 'db' })).rejects.toMatchObject({ code: 'not-current' });

  provider.node.child.kill('SIGCONT');
  await eventually(async () => (await consumer.http('/v1/health')).status === 200);
  expect([await dnsOf(consumer)('db'), await dnsOf(consumer)('other')]).toEqual([['10.0.0.9'], 'ENOTFOUND']);
  await provider.register('db-2');
  await watcher.sees('added', 'db-2');
  expect(watcher.lines.map(({ type }) => type)).toEqual(['added', 'synced', 'added']);
});

test('a consumer that restarts with many services gives Prometheus all of them, or an error', async () => {
  const { provider, consumer } = await pair();
  const services = Array.from({ length: 3000 }, (_, index) => ({ name: `s${index}`, url: `10.0.0.9:${index + 1}` }));
  await provider.json(['register', '--file', '-'], { input: JSON.stringify(services) });
  await consumer.stop();
  const port = await freePort();
  const started = consumer.serve('--http', String(port));
  const first = await eventually(
    async () => {
      const response = await httpRequest({ host: '127.0.0.1', port, path: '/v1/prometheus' });
      return response.status === 200 && response.json();
    },
    30_000,
    5,
  );
  expect(first).toHaveLength(3000);
  await started;
});

test('a refused connection is knowledge, so a node whose peers are all down says that nothing matches', async () => {
  const node = await serve('--peer', `127.0.0.1:${await freePort()}`);
  expect(await node.names()).toEqual([]);
});

test('a node that starts and cannot reach a peer is in doubt, though that was last known to have stopped', async () => {
  const { provider, consumer } = await pair();
  await provider.stop();
  await consumer.stop();
  await provider.serve();
  await provider.register('db');
  provider.node.child.kill('SIGSTOP');
  await consumer.serve();
  expect((await consumer.http('/v1/services?name=db')).status).toBe(503);
  provider.node.child.kill('SIGCONT');
  await eventually(async () => expect(await consumer.names()).toEqual(['db']));
});

test('a node that wakes from a pause is in doubt until it has heard from a peer', async () => {
  const { provider, consumer } = await pair();
  const signal = (name, ...homes) => homes.forEach(({ node }) => node.child.kill(name));
  await provider.register('db');
  // It notes its peers as it ticks, which a change brings forward.
  await eventually(async () => (await consumer.json(['events'])).length > 0);
  signal('SIGSTOP', consumer, provider);
  const pausedAt = Date.now();
  await eventually(() => Date.now() - pausedAt > 3200);
  signal('SIGCONT', consumer);
  expect((await consumer.http('/v1/health')).json()).toEqual({ state: 'cut-off' });
  signal('SIGCONT', provider);
  expect((await consumer.http('/v1/services?name=other')).json()).toEqual([]);
});

describe('a command with no node, that its peer does not trust,', () => {
  async function readerOf(provider) {
    const reader = new Home();
    await reader.allow(provider);
    return async (name, { address }) => (await reader.run(['discover', '--name', name, '--peer', address])).code;
  }

  test('is in doubt while that has services of its own to check, and no longer', async () => {
    const { provider, consumer } = await pair();
    const gate = file('gate', '');
    await provider.register('db', '--check-cmd', `until test -e ${gate}; do sleep 0.1; done`, '--check-timeout', '30s');
    await provider.allow(consumer);
    const exitOf = await readerOf(provider);
    await provider.json(['stop', '--keep', '1m']);
    rmSync(gate);
    consumer.node.child.kill('SIGSTOP');
    await provider.serve();
    expect(await exitOf('db', provider)).toBe(4);
    writeFileSync(gate, '');
    await eventually(async () => expect(await exitOf('other', provider)).toBe(0));
    expect((await provider.json(['status'])).state).toBe('starting');
  });

  test('is in doubt while that is a hub which has yet to catch up', async () => {
    const { provider, consumer: hub } = await pair();
    await provider.register('db');
    const exitOf = await readerOf(provider);
    await hub.stop();
    provider.node.child.kill('SIGSTOP');
    await hub.serve('--share', 'all');
    expect(await exitOf('db', hub)).toBe(4);
    provider.node.child.kill('SIGCONT');
    await eventually(async () => expect(await exitOf('other', hub)).toBe(0));
  });
});

test('an empty LEYLINE_PASS, as from a secret that is not set, is an error', async () => {
  const job = Object.assign(new Home(), { env: { LEYLINE_PASS: '' } });
  expect(await job.fails(['discover'])).toMatchObject({ code: 'invalid-input', message: 'LEYLINE_PASS is empty' });
});

test('a clone of a running home stands by, says why, and takes over when the original stops', async () => {
  const { provider, consumer } = await pair();
  await provider.register('original');
  const watcher = await consumer.watch();
  const clone = new Home();
  cpSync(join(provider.path, 'identity.json'), join(clone.path, 'identity.json'));
  await clone.serve('--peer', consumer.address);
  await clone.node.until(({ stderr }) => stderr.includes('standing by'));
  await provider.node.until(({ stderr }) => stderr.includes('another node is running with this key'));
  const registered = await clone.run(['register', '--name', 'copy', '--expose-cmd', 'echo in', '--allow', clone.key]);
  expect(registered.stderr).toContain('not advertised yet: another node');
  expect((await clone.run(['connect', 'copy'])).stdout).toBe('');
  expect(await clone.json(['status'])).toMatchObject({
    state: 'standby',
    unadvertised: 1,
    warnings: [{ check: 'duplicate key', detail: expect.stringContaining('offers no services') }],
  });
  expect((await clone.http('/v1/services?name=original')).status).toBe(503);
  expect(await clone.fails(['keys', 'rotate'])).toMatchObject({ code: 'conflict' });
  expect(await consumer.hidden()).toEqual(['duplicate-key']);
  expect(watcher.lines.map(({ type }) => type)).toEqual(['added', 'synced']);

  await provider.stop();
  await watcher.sees('added', 'copy');
  expect((await clone.run(['connect', 'copy'])).stdout).toBe('in\n');
});

test('when the only provider falls silent, a watch says so, and --exec is given no empty list', async () => {
  const [hub, provider] = await Promise.all([serve(), serve()]);
  await provider.join(hub);
  await provider.register('db', '--url', 'tcp://10.0.0.9:5432');
  const watcher = await hub.watch();
  const exec = hub.start(['watch', '--exec', 'cat']);
  await exec.until(({ lines }) => lines.at(-1)?.length === 1);
  provider.node.child.kill('SIGSTOP');
  const { at } = await watcher.sees('removed', 'db');
  const { lastSeen } = (await hub.json(['trust', 'members'])).find(({ publicKey }) => publicKey === provider.key);
  expect(Math.abs(lastSeen - at)).toBeLessThan(500);
  await hub.register('own');
  await exec.until(({ lines }) => lines.at(-1)[0]?.name === 'own');
  expect(exec.lines.filter(({ length }) => length === 0)).toEqual([]);
});
