import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { healthOf, scriptedBackend } from '../support/backend.js';
import { Home, freePort, listening, serve } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { eventually } from '../support/wait.js';

const names = async (node) => (await node.http('/v1/services')).json().map(({ name }) => name);
const register = (node, body) => node.http('/v1/services', { method: 'POST', body });
const kinds = (watcher) => watcher.lines.map(({ type, service }) => [type, service?.name].join(' ').trim());

test('the state changes only after the given number of results in a row', async () => {
  const [node, backend] = await Promise.all([serve(), scriptedBackend()]);
  const timing = ['--check-interval', '100ms', '--check-timeout', '1m'];
  await node.register('api', '--check-http', backend.url, ...timing, '--check-fails', '3', '--check-passes', '2');
  const after = async (...statuses) => {
    await backend.answer(...statuses);
    await backend.asked();
    return names(node);
  };
  expect(await after(200)).toEqual([]);
  expect(await after(200)).toEqual(['api']);
  expect(await after(500, 500, 200, 500, 500)).toEqual(['api']);
  expect(await after(500)).toEqual([]);
  expect(await after(200, 500, 200)).toEqual([]);
  expect(await after(200)).toEqual(['api']);
});

test('after a restart, a service that was passing needs one pass, and survives one failure', async () => {
  const [node, backend] = await Promise.all([serve(), scriptedBackend()]);
  const check = (interval) => ({ http: backend.url, interval, timeout: '1m', passes: 2, fails: 2 });
  await Promise.all([register(node, { name: 'api', check: check('100ms') }), backend.answer(200, 200)]);
  await eventually(async () => expect(await names(node)).toEqual(['api']));
  await register(node, { name: 'api', check: check('1h') });
  await node.json(['stop', '--keep', '1m']);
  await node.node.done;
  await Promise.all([node.serve(), backend.answer(500, 200)]);
  expect(await node.names('--wait', '10s')).toEqual(['api']);
  expect(node.node.stderr).not.toContain('check failing');
});

test('a service that died while drained is not advertised by undrain', async () => {
  const [node, server] = [await serve(), createServer()];
  const port = await listening(server);
  await node.register('api', '--check-tcp', `127.0.0.1:${port}`, '--check-interval', '1h');
  await node.json(['drain', 'api']);
  await node.json(['undrain', 'api']);
  expect(await names(node)).toEqual(['api']);

  await node.json(['drain', 'api']);
  server.close();
  const { stderr } = await node.run(['undrain', 'api']);
  expect(await names(node)).toEqual([]);
  expect(stderr).toMatch(/api is not advertised yet: .*ECONNREFUSED/);
});

test('a change of interval keeps the state and takes effect', async () => {
  const [node, backend] = await Promise.all([serve(), scriptedBackend()]);
  const every = (interval) => register(node, { name: 'api', check: { http: backend.url, interval, timeout: '1m' } });
  await Promise.all([every('1h'), backend.answer(200)]);
  const watcher = await node.watch();
  await every('100ms');
  await backend.answer(200, 200);
  await register(node, { name: 'last' });
  await watcher.sees('added', 'last');
  expect(kinds(watcher)).toEqual(['added api', 'synced', 'added last']);
});

test('a pause of the node past the timeout is not a failure', async () => {
  const [node, backend] = await Promise.all([serve(), scriptedBackend()]);
  const check = { http: backend.url, interval: '100ms', timeout: '1s' };
  await Promise.all([register(node, { name: 'api', check }), backend.answer(200)]);
  await backend.asked();
  node.node.child.kill('SIGSTOP');
  // The length of the pause is the input here.
  await sleep(1200);
  await backend.answer(200);
  node.node.child.kill('SIGCONT');
  await backend.answer(200);
  expect(await names(node)).toEqual(['api']);
  expect(node.node.stderr).not.toContain('check failing');
});

test('a node that has run out of descriptors keeps its services, and says so', async () => {
  const node = Object.assign(new Home(), { prefix: ['sh', '-c', 'ulimit -n 64; exec "$@"', 'sh'] });
  await node.serve();
  const port = await listening(createServer());
  await register(node, [
    { name: 'cmd', check: { cmd: 'true', interval: '100ms' } },
    { name: 'tcp', check: { tcp: `127.0.0.1:${port}`, interval: '100ms' } },
  ]);
  const watcher = await node.watch();
  const hogs = [];
  const hog = setInterval(() => hogs.length < 500 && hogs.push(connect(node.status.socket).on('error', () => {})), 2);
  const release = () => (clearInterval(hog), hogs.forEach((socket) => socket.destroy()));
  later(release);
  await node.node.until(({ stderr }) => stderr.includes('EMFILE'));
  release();
  await eventually(() => register(node, { name: 'last' }));
  await watcher.sees('added', 'last');
  expect(kinds(watcher).filter((each) => each.startsWith('removed'))).toEqual([]);
  expect(node.node.stderr).toContain('cannot run a check');
});

test('checks that hang do not hold up the others', async () => {
  const node = await serve();
  const [silent, healthy] = [createHttpServer(), createServer()];
  const [silentPort, healthyPort] = [await listening(silent), await listening(healthy)];
  await register(node, { name: 'api', check: { tcp: `127.0.0.1:${healthyPort}`, interval: '100ms' } });
  const check = { http: `http://127.0.0.1:${silentPort}/`, timeout: '10m' };
  await register(
    node,
    Array.from({ length: 200 }, (_, index) => ({ name: `hangs-${index}`, check })),
  );
  healthy.close();
  await eventually(async () => expect(await names(node)).toEqual([]), 10_000);
});

test('doctor fails for a failing check, and gives its reason', async () => {
  const node = await serve();
  await node.register('db', '--check-tcp', `127.0.0.1:${await freePort()}`);
  await eventually(async () => expect((await healthOf(node)).db).toContain('ECONNREFUSED'));
  const { code, stdout } = await node.run(['doctor']);
  expect([code, stdout]).toEqual([1, expect.stringMatching(/"db" is failing its check: .*ECONNREFUSED/)]);
  await node.json(['drain', 'db']);
  expect((await node.run(['doctor'])).code).toBe(0);
});

test('a lease that ends during a change of its service leaves nothing advertised', async () => {
  const node = await serve();
  const many = Array.from({ length: 3000 }, (_, index) => ({ name: 'job', instance: String(index) }));
  await register(node, many);
  const body = JSON.stringify({ name: 'job' });
  const lease = connect(node.status.socket);
  lease.write(`POST /v1/lease HTTP/1.1\r\nhost: x\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
  await once(lease, 'data');
  const call = (name) => node.http(`/v1/call/${name}`, { method: 'POST', body: { service: 'job' } });
  await call('drain');
  const watch = connect(node.status.socket);
  later(() => watch.destroy());
  watch.write('GET /v1/watch HTTP/1.1\r\nhost: x\r\n\r\n');
  // The first to be advertised again shows that the undrain is under way. The lease is the last that it comes to.
  watch.on('data', (chunk) => chunk.includes('"added"') && lease.destroy());
  await once(watch, 'data');
  await call('undrain');
  await call('unregister');
  expect(await names(node)).toEqual([]);
});
