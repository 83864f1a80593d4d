// Reading through each interface, from a node that holds the services.
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { BIN, ENV, Home, httpRequest } from '../../test/support/cli.js';
import { startNode } from '../../test/support/library.js';
import { changesAt, get, post } from '../contenders/leyline.js';
import { dice, onPath, shell } from '../measure.js';

export async function routes({ time, any, provider, node, peer, signers }) {
  const filters = {
    name: () => ['name', any().name],
    tag: () => ['tag', any().tags[0]],
    'tag wildcard': () => ['tag', `*${any().tags[0].slice(3)}`],
    metadata: () => ['meta', `build=${any().metadata.build}`],
    limit: () => ['limit', '10'],
    'not-tag, limit': () => ['not-tag', any().tags[0], 'limit', '10'],
    'provider, limit': () => ['provider', (dice.pick(signers) ?? provider).key, 'limit', '10'],
  };
  const search = (pairs) =>
    new URLSearchParams(pairs.flatMap((key, index) => (index % 2 ? [] : [[key, pairs[index + 1]]])));
  for (const [title, pairs] of Object.entries(filters))
    await time(`HTTP: ${title}`, () => get(node, `/v1/services?${search(pairs())}`), 300);
  const [host, port] = node.status.http.split(':');
  await time(
    'HTTP: name, on the TCP port',
    () => httpRequest({ host, port, path: `/v1/services?name=${any().name}` }),
    300,
  );
  for (const path of ['/v1/services', '/v1/prometheus']) await time(`HTTP: all of \`${path}\``, () => get(node, path));
  for (const path of ['/v1/status', '/v1/peers', '/v1/trust', '/metrics'])
    await time(`HTTP: \`${path}\``, () => get(node, path), path === '/metrics' ? 5 : 50);
  await time(
    'HTTP: POST and DELETE of one',
    async () => {
      const { id } = (await post(node, { name: 'brief' })).json();
      await node.http(`/v1/services/${id}`, { method: 'DELETE' });
    },
    50,
  );
  const resolver = new Resolver();
  resolver.setServers([node.status.dns]);
  await time('DNS: A', () => resolver.resolve4(`${any().name}.service.leyline`), 300);
  await time('Wire: query by tag', () => peer.query(node.address, { tags: [any().tags[0]] }), 9);
}

export async function commands({ time, any, cli, providers, provider, node, output }) {
  await time('`discover --name --json`', () => cli(node, 'discover', '--json', '--name', any().name), 9);
  await time('`discover --tag`, table', () => cli(node, 'discover', '--tag', any().tags[0]), 9);
  await time('`discover --explain`, no match', () => cli(node, 'discover', '--explain', '--name', dice.hex(16)), 5);
  await time('`discover`, table of all', () => cli(node, 'discover'));
  if (onPath('script'))
    await time('`discover`, table of all, on a terminal', () =>
      shell(`script -qec "$*" /dev/null > ${output}`, process.execPath, BIN, '--home', node.path, 'discover'),
    );
  await time('`discover --json`, all', () => cli(node, 'discover', '--json'));
  await time('`verify`, all', () => shell('"$@" > /dev/null', process.execPath, BIN, 'verify', output));
  for (const kind of ['name', 'tag'])
    await time(`Completion of a ${kind}`, () => cli(node, '__complete', kind, kind === 'tag' ? 'tag-1' : 'api-'), 5);
  for (const command of ['status', 'peers', 'doctor', 'trust list', 'trust pending', 'keys show', 'invite'])
    await time(
      `\`${command}\``,
      () => shell('"$@" > /dev/null; [ $? -le 1 ]', process.execPath, BIN, '--home', node.path, ...command.split(' ')),
      5,
    );
  await time(
    '`register`, `unregister`',
    () => cli(node, 'register', '--name', 'one').then(() => cli(node, 'unregister', 'one')),
    5,
  );

  // With many providers the peer is only their relay, and shows a stranger none of theirs.
  if (providers === 1)
    await time('`discover --peer`, all, with no node', () =>
      cli(new Home(), 'discover', '--json', '--peer', provider.listen, '--trust', provider.key),
    );
  await time('`watch`, until synced', async () => {
    const watcher = node.start(['watch']);
    await new Promise((resolve) => {
      watcher.child.stdout.removeAllListeners('data').on('data', (text) => text.endsWith('"synced"}\n') && resolve());
    });
    await watcher.kill();
  });
  await time(
    '`invite`, `join`, `trust revoke`',
    async () => {
      const { name } = await new Home().join(node);
      await cli(node, 'trust', 'revoke', name);
    },
    3,
  );
  const client = new Client({ name: 'bench', version: '1' });
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [BIN, 'mcp', '--home', node.path], env: ENV }),
  );
  await time(
    'MCP: search by name',
    () => client.callTool({ name: 'search_services', arguments: { name: any().name } }),
    50,
  );
  await client.close();
}

export async function besideWrites({ time, any, node }) {
  const watchers = [];
  for (let index = 0; index < 100; index++) watchers.push(await changesAt(node, 'tag=watched'));
  const told = () =>
    Promise.all([
      ...watchers.map((watcher) => once(watcher, 'added')),
      post(node, { name: dice.hex(8), tags: ['watched'] }),
    ]);
  await time('A change, to 100 watchers', told, 20);
  for (const watcher of watchers) watcher.close();
  let writing = true;
  const writes = (async () => {
    while (writing) await post(node, { name: 'busy', description: dice.hex(8) });
  })();
  await time('HTTP: name, during constant writes', () => get(node, `/v1/services?name=${any().name}`), 1000);
  writing = false;
  await writes;
}

export async function inProcess({ time, any, cli, provider, keys }) {
  const library = await startNode({ peers: [provider.address] });
  await cli(provider, 'trust', 'allow', library.publicKey);
  await time('Library: allow, until all are held', async () => {
    for (const key of keys) await library.allowAgent(key);
  });
  await time('Library: name', () => library.discoverServices({ name: any().name }), 300);
  await time('Library: tag', () => library.discoverServices({ tags: [any().tags[0]] }), 100);
  await time('Library: all', () => library.discoverServices());
  await library.stop();
}
