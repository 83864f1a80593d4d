// The CLI, MCP and the library, beside a node that holds the services.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { BIN, ENV, Home } from '../../test/support/cli.js';
import { startNode } from '../../test/support/library.js';
import { eventually } from '../../test/support/wait.js';
import { post } from '../contenders/leyline.js';
import { dice, onPath, shell } from '../measure.js';

export async function commands({ time, any, cli, providers, provider, node, output }) {
  await time('`resolve`', () => cli(node, 'resolve', any().name), 9);
  await time('`resolve`, no match', () => node.fails(['resolve', dice.hex(16)]), 3);
  await time('`discover --exact`', () => cli(node, 'discover', '--exact', '--name', any().name), 9);
  await time('`discover --text`', () => cli(node, 'discover', '--text', any().description, '--limit', '10'), 3);
  await time('`events`, all', () => cli(node, 'events'));
  await time('`events --name`', () => cli(node, 'events', '--name', any().name), 3);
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
  for (const command of [
    'status',
    'peers',
    'doctor',
    'trust list',
    'trust pending',
    'trust members',
    'keys show',
    'invite',
  ])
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
  const acting = node.start(['watch', '--exec', 'wc -c']);
  const ran = (count) => acting.until(({ lines }) => lines.length >= count);
  await time('`watch --exec` on all, until it has run', () => ran(1));
  await time('`watch --exec` on all, after a change', () => post(node, { name: 'acted-on' }).then(() => ran(2)));
  await acting.kill();
  await time(
    '`invite`, `join`, `trust revoke`',
    async () => {
      const { name } = await new Home().join(node);
      await cli(node, 'trust', 'revoke', name);
    },
    3,
  );
}

export async function agents({ time, any, node }) {
  const client = new Client({ name: 'bench', version: '1' });
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [BIN, 'mcp', '--home', node.path], env: ENV }),
  );
  const search = async (filters) => {
    const { isError, content } = await client.callTool({ name: 'search_services', arguments: filters });
    if (isError) throw new Error(content[0].text);
  };
  await time('MCP: search by name', () => search({ name: any().name }), 50);
  await time('MCP: search by text', () => search({ query: any().description }), 3);
  await time('MCP: search with no filter', () => search({}), 3);
  await client.close();
}

export async function inProcess({ time, any, cli, count, provider, keys }) {
  const library = await startNode({ peers: [provider.address] });
  await cli(provider, 'trust', 'allow', library.publicKey);
  await time('Library: allow, until all are held', async () => {
    for (const key of keys) await library.allowAgent(key);
    await eventually(async () => (await library.discoverServices({ tags: ['tag-*'] })).length === count, 120_000, 200);
  });
  await time('Library: whole name', () => library.discoverServices({ name: any().name, exact: true }), 300);
  await time('Library: tag', () => library.discoverServices({ tags: [any().tags[0]] }), 100);
  await time('Library: all', () => library.discoverServices());
  await library.stop();
}
