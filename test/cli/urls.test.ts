import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { Store } from '../../src/home/store.js';
import { Home, file, listening, pair, serve } from '../support/cli.js';
import { askDns } from '../support/dns.js';

test('a URL that no client could use is refused, and so is a port beside a URL', async () => {
  const node = await serve();
  expect(await node.fails(['register', '--name', 'a', '--url', 'htp//10.0.0.3 x'])).toMatchObject({
    exit: 2,
    message: expect.stringContaining('--url "htp//10.0.0.3 x" is not a URL'),
  });
  for (const fields of [{ metadata: { url: '/a' } }, { url: 'h:1', port: 1 }, { scheme: 'https' }, { port: 65_536 }])
    expect((await node.http('/v1/services', { method: 'POST', body: { name: 'a', ...fields } })).status).toBe(400);
});

test("--port gives the node's address, and --dry-run --json shows the service as it would be signed", async () => {
  const node = await serve();
  const path = file('a.yaml', '{name: a, tags: [t], port: 81, scheme: HTTPS, metadata: {zone: z}}');
  const [{ action, ...planned }] = await node.json(['register', '--file', path, '--dry-run']);
  expect([action, planned.tags, planned.metadata]).toEqual([
    'added',
    ['t'],
    { url: 'https://127.0.0.1:81', zone: 'z' },
  ]);
  expect(await node.json(['register', '--file', path])).toMatchObject([planned]);
  expect((await node.register('b', '--port', '82')).metadata.url).toBe('http://127.0.0.1:82');
  expect(await node.names('--local', '--meta', 'url=http://127.0.0.1:82')).toEqual(['b']);
});

test("a fetched card's relative URL is resolved against where the card came from", async () => {
  const card = JSON.stringify({ name: 'card', url: 'a2a', skills: [] });
  const port = await listening(
    createServer(({ url }, response) =>
      url === '/moved/card' ? response.end(card) : response.writeHead(302, { location: '/moved/card' }).end(),
    ),
  );
  expect(await (await serve()).json(['register', '--file', `http://127.0.0.1:${port}/?key=secret`])).toMatchObject([
    { metadata: { url: `http://127.0.0.1:${port}/moved/a2a` } },
  ]);
});

test('a Consul check follows a redirect to its end, and one that cannot be carried over refuses the file', async () => {
  const port = await listening(
    createServer(({ url }, response) => response.writeHead(url === '/' ? 302 : 503, { location: '/down' }).end()),
  );
  const node = await serve();
  const consul = (check) => ['register', '--file', file('c.json', { service: { name: 'a', check } })];
  expect(await node.fails(consul({ args: ['false'] }))).toMatchObject({ exit: 2 });
  await node.json(consul({ http: `http://127.0.0.1:${port}/`, interval: '1s' }));
  expect(await node.names()).toEqual([]);
});

test('nodes on one host share a loopback URL, and tables in a pipe have both keys and labels', async () => {
  const { provider, consumer } = await pair();
  await consumer.allow(provider, '--label', 'web-1');
  const { stderr } = await provider.run(['register', '--name', 'a', '--url', 'http://127.0.0.1:81']);
  expect(stderr).toContain('works only on this host');
  for (const command of ['discover', 'peers'])
    expect((await consumer.run([command])).stdout).toMatch(new RegExp(`${provider.key}.* web-1\n`));
  const asker = await serve('--dns', '0', '--peer', provider.address);
  await asker.allow(provider);
  expect((await askDns(asker, 'a.service.leyline')).data).toEqual(['127.0.0.1']);
});

test('a saved service whose URL would now be refused is still served', async () => {
  const home = new Home();
  await home.register('first');
  const store = new Store(() => undefined);
  await store.load(join(home.path, 'state/journal'), true);
  const service = { name: 'saved', tags: [], description: '', ttl: 300_000, metadata: { url: 'htp//10.0.0.3 x' } };
  await store.commit([['registrations', '["saved",null]', { id: '1'.repeat(32), service }]]);
  await store.close();
  await home.serve();
  expect(await home.json(['discover', '--name', 'saved'])).toMatchObject([service]);
});

test('a directory of service files is taken whole or not at all', async () => {
  const home = new Home();
  const directory = dirname(file('README', 'no service'));
  const add = (name, text) => writeFileSync(join(directory, name), text);
  const register = ['register', '--file', directory, '--prune'];
  expect(await home.fails(register)).toMatchObject({ exit: 2, message: expect.stringContaining('has no .json') });
  add('web.JSON', '{"service": {"name": "web", "port": 80}}');
  add('db.yaml', 'name: db');
  add('db.yaml.bak', 'name: old');
  expect(await home.json(register)).toMatchObject([{ name: 'db' }, { name: 'web' }]);
  add('cache.yaml', 'datacenter: dc1');
  expect(await home.fails(register)).toMatchObject({ exit: 2, message: expect.stringContaining('cache.yaml') });
  add('cache.yaml', 'name: cache');
  add('queue.hcl', 'service {\n  name = "queue"\n}\n');
  expect(await home.fails(register)).toMatchObject({ exit: 2, message: expect.stringContaining('queue.hcl') });
  expect(await home.names('--local')).toEqual(['db', 'web']);
});

test('resolve points to connect for an exposed service, and connect to a name that nearly matches', async () => {
  const node = await serve();
  await node.register('Code Reviewer', '--expose-cmd', 'cat', '--allow', 'fleet');
  expect((await node.fails(['resolve', 'Code Reviewer'])).hint).toContain('leyline connect');
  expect((await node.fails(['connect', 'code-reviewer'])).hint).toBe('Did you mean "Code Reviewer"?');
});

test('a loopback URL on an exposed service draws no warning', async () => {
  const node = await serve();
  const exposed = ['--url', 'http://localhost:81/a2a', '--expose', '81', '--allow', 'fleet'];
  expect((await node.run(['register', '--name', 'a', ...exposed])).stderr).not.toContain('warning');
});
