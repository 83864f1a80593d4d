import { cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Home, freePort, listening, pair, serve } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';
import { eventually } from '../support/wait.js';

test('through a relay, services come, change and go, and follow a freeze, a crash and a stop', async () => {
  const b = await serve();
  // Each end announces a dead address, so neither can dial the other.
  const unreachable = async () => ['--announce', `127.0.0.1:${await freePort()}`, '--peer', b.address];
  const [a, c] = [await serve(...(await unreachable())), await serve(...(await unreachable()))];
  await Promise.all([b.json(['trust', 'allow', a.key, c.key]), c.allow(a)]);
  const watcher = await c.watch();

  await a.register('api');
  await watcher.sees('added', 'api');
  await a.register('api', '--tag', 'new');
  expect((await watcher.sees('updated', 'api')).service.tags).toEqual(['new']);
  await a.register('brief');
  await watcher.sees('added', 'brief');
  await a.json(['unregister', 'brief']);
  expect((await watcher.sees('removed', 'brief')).reason).toBe('unregistered');

  a.node.child.kill('SIGSTOP');
  expect((await watcher.sees('removed', 'api')).reason).toBe('unreachable');
  expect(await c.hidden('--name', 'api')).toContain('unreachable api');
  a.node.child.kill('SIGCONT');
  await watcher.sees('added', 'api', 2);
  await a.node.kill();
  expect((await watcher.sees('removed', 'api', 2)).reason).toBe('unreachable');
  await a.serve(...(await unreachable()));
  await eventually(async () => expect(await c.names()).toEqual(['api']));
  await a.stop();
  await eventually(async () => expect(await c.hidden('--name', 'api')).toContain('stopped api'));
  expect((await c.json(['peers'])).filter(({ connected }) => connected).map(({ publicKey }) => publicKey)).toEqual([
    b.key,
  ]);
});

test('a configured peer is redialled until it is there', async () => {
  const provider = Object.assign(new Home(), { listen: `127.0.0.1:${await freePort()}` });
  const consumer = await serve('--peer', provider.listen);
  expect(await consumer.json(['peers'])).toMatchObject([
    { connected: false, lastError: expect.stringContaining('refused') },
  ]);
  await provider.register('api');
  await consumer.allow({ key: (await provider.json(['keys', 'show'])).publicKey });
  const waiting = consumer.names('--wait', '30s');
  await provider.serve();
  expect(await waiting).toEqual(['api']);
  expect(await consumer.json(['peers'])).toMatchObject([
    { publicKey: provider.key, connected: true, trusted: true, roundTripMs: expect.any(Number) },
  ]);
  expect(await consumer.fails(['discover', '--min', '2', '--wait', '100ms'])).toMatchObject({ exit: 3 });
});

test('discover --wait with no node hears from a peer, or from a node that starts meanwhile', async () => {
  const provider = await serve();
  const waiting = new Home().names('--peer', provider.address, '--trust', provider.key, '--wait', '30s');
  const late = new Home();
  const waitingHere = late.names('--wait', '30s');
  await late.serve();
  await Promise.all([provider.register('api'), late.register('local', '--check-cmd', 'true')]);
  expect([await waiting, await waitingHere]).toEqual([['api'], ['local']]);
});

test('watch carries on across a restart of its node, and reports only what changed meanwhile', async () => {
  const { provider, consumer } = await pair();
  for (const name of ['changes', 'goes', 'stays']) await provider.register(name);
  const watcher = await consumer.watch();
  await consumer.node.kill();
  await provider.register('changes', '--tag', 'new');
  await provider.register('comes');
  await provider.json(['unregister', 'goes']);
  await consumer.serve();
  await watcher.sees('removed', 'goes');
  expect(watcher.lines.map(({ type, service }) => `${type} ${service?.name ?? ''}`.trim())).toEqual([
    'added changes',
    'added goes',
    'added stays',
    'synced',
    'updated changes',
    'added comes',
    'removed goes',
  ]);
});

test('a service is advertised only while its checks pass', async () => {
  const { provider, consumer } = await pair();
  const watcher = await consumer.watch();
  let status = 503;
  const port = await listening(createServer((_, response) => response.writeHead(status).end()));
  const [closedPort, flag] = [await freePort(), join(temporaryDirectory(), 'well')];
  const often = ['--check-interval', '100ms'];
  await provider.register('web', '--check-http', `http://127.0.0.1:${port}/`, ...often);
  await provider.register('db', '--check-tcp', `127.0.0.1:${closedPort}`, ...often);
  await provider.register('job', '--check-cmd', `test -e ${flag} || { echo not yet; exit 3; }`, ...often);
  await provider.register('stuck', '--check-cmd', 'sleep 30', '--check-timeout', '50ms');
  expect(await consumer.names()).toEqual([]);
  await eventually(async () =>
    expect((await provider.run(['discover', '--local'])).stdout).toMatch(
      /db .*failing .*ECONNREFUSED.*\njob .*failing .*exit 3: not yet\nstuck .*timed out after 50ms\nweb .*HTTP 503/,
    ),
  );

  status = 204;
  writeFileSync(flag, '');
  await listening(createServer(), closedPort);
  for (const name of ['web', 'db', 'job']) await watcher.sees('added', name);
  rmSync(flag);
  expect((await watcher.sees('removed', 'job')).reason).toBe('failing-check');
  await eventually(async () =>
    expect((await consumer.hidden()).sort()).toEqual(['failing-check job', 'failing-check stuck']),
  );
  expect(await provider.hidden('--local')).toEqual(['failing-check job', 'failing-check stuck']);
});

test('a drain lasts across a restart and an update', async () => {
  const { provider, consumer } = await pair();
  const { id } = await provider.register('api');
  await provider.json(['drain', 'api', '--reason', 'upgrade']);
  expect([await consumer.names(), await consumer.hidden()]).toEqual([[], ['drained api']]);
  await provider.node.kill();
  await provider.serve('--peer', consumer.address);
  await provider.register('api', '--tag', 'v2');
  expect((await provider.run(['discover', '--local'])).stdout).toMatch(/api .* drained +v2 +upgrade/);
  expect(await consumer.names()).toEqual([]);
  await provider.json(['undrain', 'api']);
  expect(await consumer.json(['discover'])).toMatchObject([{ id, tags: ['v2'] }]);
});

test('a wrapped command is advertised while it runs, and gets signals and gives its exit code', async () => {
  const { provider, consumer } = await pair();
  const watcher = await consumer.watch();
  const script = "process.on('SIGTERM', () => process.exit(7)); console.log(process.pid); setTimeout(() => {}, 60000)";
  const wrap = async (name) => {
    const wrapper = provider.start(['register', '--name', name, '--', process.execPath, '-e', script]);
    await Promise.all([watcher.sees('added', name), wrapper.until(({ stdout }) => stdout)]);
    return wrapper;
  };

  const polite = await wrap('polite');
  await provider.stop();
  await provider.serve();
  await watcher.sees('added', 'polite', 2);
  await polite.kill('SIGTERM');
  expect((await polite.done).code).toBe(7);
  await watcher.sees('removed', 'polite', 2);

  const killed = await wrap('killed');
  later(() => process.kill(Number(killed.stdout)));
  await killed.kill();
  await watcher.sees('removed', 'killed');
  expect((await provider.run(['register', '--name', 'x', '--', 'no-such-program'])).code).toBe(127);
  expect(await provider.names('--local')).toEqual([]);

  const marker = join(temporaryDirectory(), 'ran');
  expect(await new Home().fails(['register', '--name', 'x', '--', 'touch', marker])).toMatchObject({ exit: 4 });
  expect(existsSync(marker)).toBe(false);
});

test('a home restored from a backup takes back what it has forgotten', async () => {
  const { provider, consumer } = await pair();
  await provider.register('before');
  const backup = join(temporaryDirectory(), 'state');
  cpSync(join(provider.path, 'state'), backup, { recursive: true });
  await provider.register('after');
  await provider.node.kill();
  cpSync(backup, join(provider.path, 'state'), { recursive: true });
  await provider.serve('--peer', consumer.address);
  expect(await consumer.names()).toEqual(['before']);
});

test('the metrics show a stall that begins just after a scrape', async () => {
  const home = await serve();
  const longest = async () => Number(/statistic="max"\} (\S+)/.exec((await home.http('/metrics')).text())[1]);
  await longest();
  home.node.child.kill('SIGSTOP');
  await sleep(300);
  home.node.child.kill('SIGCONT');
  await eventually(async () => expect(await longest()).toBeGreaterThan(0.1));
});
