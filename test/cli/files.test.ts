import { createServer } from 'node:http';
import { Home, file, listening, pair, serve } from '../support/cli.js';

test('agent cards, MCP servers and Consul services are told apart by content and reach a second node', async () => {
  const { provider, consumer } = await pair();
  const port = await listening(createServer((_, response) => response.end()));
  const documents = [
    {
      name: 'card',
      supportedInterfaces: [{ url: 'https://a.test/v1' }, { url: 'https://a.test/grpc' }],
      iconUrl: 'x',
      skills: [
        { id: 'plan', tags: ['maps'] },
        { id: 'draw', tags: ['maps'] },
      ],
    },
    { name: 'early-card', url: 'http://b.test/', capabilities: {} },
    { name: 'io.test/tools', remotes: [{ type: 'sse', url: 'https://c.test/sse' }], version: '1.10' },
    { name: 'io.test/package', packages: [] },
    {
      service: {
        name: 'consul',
        id: 'consul-1',
        port,
        tags: ['v1'],
        meta: { a: 'b' },
        connect: {},
        check: { http: `http://127.0.0.1:${port}/`, interval: '1s' },
      },
    },
    { Name: 'consul-api', Address: '10.0.0.9', Port: 5432, Weights: {} },
  ];
  const { code, stderr } = await provider.run([
    'register',
    '--file',
    file('any.txt', documents.map((each) => JSON.stringify(each)).join('\n')),
    '--tag',
    'extra',
  ]);
  expect(code).toBe(0);
  for (const dropped of ['iconUrl', 'supportedInterfaces[1]', 'packages', 'connect', 'weights'])
    expect(stderr).toContain(dropped);
  expect(
    (await consumer.json(['discover', '--min', '6', '--wait', '20s'])).map(({ name, tags, metadata }) => [
      name,
      tags.join(),
      metadata.url,
    ]),
  ).toEqual([
    ['card', 'protocol:a2a,skill:plan,maps,skill:draw,extra', 'https://a.test/v1'],
    ['consul', 'v1,extra', `http://127.0.0.1:${port}`],
    ['consul-api', 'extra', 'tcp://10.0.0.9:5432'],
    ['early-card', 'protocol:a2a,extra', 'http://b.test/'],
    ['io.test/package', 'protocol:mcp,extra', undefined],
    ['io.test/tools', 'protocol:mcp,extra', 'https://c.test/sse'],
  ]);

  const copy = new Home();
  const listing = (await consumer.run(['discover', '--json'])).stdout;
  expect(await copy.json(['register', '--file', '-'], { input: listing })).toMatchObject(
    JSON.parse(listing).map(({ name, tags, metadata }) => ({ name, tags, metadata })),
  );
  await provider.json(['register', '--file', '-'], { input: listing });
  expect(await provider.json(['unregister', 'consul', '--instance', 'consul-1'])).toHaveLength(1);
  expect(await provider.names()).toHaveLength(5);
});

test('--dry-run shows what --prune would do, and a file is taken whole or not at all', async () => {
  const node = await serve();
  await node.json([
    'register',
    '--file',
    file('a.yaml', 'services:\n  - name: kept\n  - name: changed\n  - name: dropped\n'),
  ]);
  const next = file('b.yaml', '- name: kept\n- {name: changed, tags: [new]}\n- name: added\n');
  const planned = await node.json(['register', '--file', next, '--prune', '--dry-run']);
  expect(planned.map(({ action, name }) => `${action} ${name}`)).toEqual([
    'unchanged kept',
    'updated changed',
    'added added',
    'removed dropped',
  ]);
  for (const bad of ['- name: x\n- name: y\n  ttl: 1\n', '- name: x\n- name: x\n', '# nothing\n'])
    expect(await node.fails(['register', '--prune', '--file', file('c.yaml', bad)])).toMatchObject({ exit: 2 });
  expect(await node.names()).toEqual(['changed', 'dropped', 'kept']);
  await node.json(['register', '--file', next, '--prune']);
  await node.stop();
  expect(await node.names()).toEqual(['added', 'changed', 'kept']);
});

test('a fetched document brings no check, and is limited in size', async () => {
  const bodies = {
    '/card': JSON.stringify({ name: 'fetched', Check: { cmd: 'false' } }),
    '/huge': Buffer.alloc(9 * 2 ** 20, ' '),
  };
  const port = await listening(
    createServer(({ url }, response) => response.writeHead(bodies[url] ? 200 : 404).end(bodies[url])),
  );
  const node = await serve();
  expect((await node.run(['register', '--file', `http://127.0.0.1:${port}/card`])).stderr).toContain(
    'not carried over: check',
  );
  expect(await node.names()).toEqual(['fetched']);
  expect(await node.fails(['register', '--file', `http://127.0.0.1:${port}/huge`])).toMatchObject({
    exit: 2,
    message: expect.stringContaining('8 MiB'),
  });
  expect((await node.fails(['register', '--file', `http://127.0.0.1:${port}/none?key=secret`])).message).toMatch(
    /\/none: HTTP 404$/,
  );
});
