import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { UPGRADE } from '../../src/tunnel/local.js';
import { Home, LOOPBACK, file, httpRequest, serve } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';

async function nodeAndApp() {
  const socketPath = join(temporaryDirectory(), 'app.sock');
  const node = await serve('--app-socket', socketPath);
  const app = Object.assign(new Home(), { env: { LEYLINE_SOCKET: socketPath } });
  const ask = async (method, path, ...lines) => {
    const body = lines.map((line) => JSON.stringify(line)).join('\n');
    return (await httpRequest({ socketPath, method, path, body })).status;
  };
  return { node, app, socketPath, ask };
}

test('an app registers, drains, finds and removes its own services, with no home', async () => {
  const { node, app, socketPath } = await nodeAndApp();
  expect(statSync(socketPath).mode & 0o777).toBe(0o660);
  await node.register('db');
  const watcher = await app.watch();
  const { providerPubkey } = await app.register('api', '--port', '8080', '--check-tcp', node.listen);
  await watcher.sees('added', 'api');
  expect([providerPubkey, await app.names(), await app.names('--local')]).toEqual([node.key, ['api', 'db'], ['api']]);
  expect((await app.run(['resolve', 'api'])).stdout).toContain(':8080');
  await app.json(['drain', 'api']);
  await app.json(['undrain', 'api']);
  app.start(['register', '--name', 'job', '--', 'cat'], { keepInput: true });
  await watcher.sees('added', 'job');
  await app.json(['unregister', 'api']);
  expect([await node.names(), existsSync(app.path)]).toEqual([['db', 'job'], false]);
});

test("an app cannot touch the operator's services, even after a crash, and the operator's --prune spares an app's", async () => {
  const { node, socketPath, ask } = await nodeAndApp();
  const { id } = await node.register('my.db');
  expect(await ask('POST', '/v1/services', { name: 'api' })).toBe(200);
  await node.json(['register', '--file', file('s.json', [{ name: 'my.db' }]), '--prune']);
  await node.node.kill();
  await node.serve('--app-socket', socketPath);
  const statuses = await Promise.all([
    ask('POST', '/v1/services', { name: 'my.db', url: 'http://10.0.0.9' }),
    ask('POST', '/v1/services', { name: 'MY-DB', instance: 'other' }),
    ask('POST', '/v1/lease', { name: 'my.db' }),
    ask('DELETE', `/v1/services/${id}`),
    ...['unregister', 'drain', 'undrain'].map((name) => ask('POST', `/v1/call/${name}`, { service: 'my.db' })),
    ask('POST', '/v1/call/register', { prune: true }),
  ]);
  expect(new Set(statuses)).toEqual(new Set([403]));
  expect(await node.names()).toEqual(['api', 'my.db']);
  expect(await ask('POST', '/v1/call/unregister', { service: 'api' })).toBe(200);
});

test('an app cannot run a command, read a file, expose an address, change trust or stop the node', async () => {
  const { node, app, ask, socketPath } = await nodeAndApp();
  const ran = join(temporaryDirectory(), 'ran');
  const http = `http://${node.listen}/`;
  const services = [
    { check: { cmd: `touch ${ran}` } },
    { check: [{ tcp: node.listen }, { cmd: ['touch', ran] }] },
    { check: { http, ca: ran } },
    { check: { http, method: 'POST' } },
    { expose: { cmd: `touch ${ran}` }, allow: ['fleet'], mcp: true },
    { expose: node.listen, allow: ['fleet'] },
    { byApp: false },
  ].map((fields) => ({ name: 'x', ...fields }));
  const statuses = await Promise.all([
    ...services.flatMap((service) => [
      ask('POST', '/v1/services', service),
      ask('POST', '/v1/services', [service]),
      ask('POST', '/v1/lease', service),
      ask('POST', '/v1/call/register', { dryRun: true }, service),
    ]),
    ask('POST', '/v1/call/register', { peers: [node.listen] }, { name: 'x' }),
    ask('POST', '/v1/call/allow', { keys: [new Signer().key] }),
    ...['invite', 'pass', 'rotate', 'trust', 'doctor'].map((name) => ask('POST', `/v1/call/${name}`, {})),
    ...['stop', 'restart'].map((name) => ask('POST', `/v1/${name}`)),
    ask('GET', '/v1/trust'),
  ]);
  expect(new Set(statuses)).toEqual(new Set([403]));
  await node.register('echo', '--expose-cmd', `touch ${ran}`, '--allow', node.key);
  const upgrade = { connection: 'upgrade', upgrade: UPGRADE };
  expect((await httpRequest({ socketPath, path: '/v1/connect?name=echo', headers: upgrade })).status).toBe(404);
  expect(await app.fails(['stop'])).toMatchObject({ exit: 1, message: expect.stringContaining('app socket') });
  expect([existsSync(ran), await node.names(), await node.json(['trust', 'list'])]).toEqual([false, ['echo'], []]);
});

test('with nothing on LEYLINE_SOCKET a command fails, and saves nothing in its own home', async () => {
  const { node, app, socketPath } = await nodeAndApp();
  await node.stop();
  await eventually(() => !existsSync(socketPath));
  const errors = await Promise.all([app.fails(['register', '--name', 'api']), app.fails(['discover'])]);
  for (const error of errors)
    expect(error).toMatchObject({ exit: 4, message: `no node is listening on ${socketPath}` });
  expect(existsSync(app.path)).toBe(false);
});

test("--app-socket takes the place of no file, and of no other node's socket", async () => {
  const { socketPath } = await nodeAndApp();
  const taken = [
    [socketPath, 'another program is listening there'],
    [file('notes', 'keep'), 'there is a file of that name'],
  ];
  for (const [path, reason] of taken) {
    expect((await new Home().fails(['serve', ...LOOPBACK, '--app-socket', path])).message).toContain(reason);
    expect(existsSync(path)).toBe(true);
  }
});
