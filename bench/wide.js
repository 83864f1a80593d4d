// Times every command and route at each size, with the longest that each kept the node from answering.
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BIN, Process, file, httpRequest } from '../test/support/cli.js';
import { disposeAll } from '../test/support/dispose.js';
import { startNode } from '../test/support/library.js';
import { startOldPeer } from '../test/support/old-peer.js';
import { Signer } from '../test/support/signer.js';
import { eventually } from '../test/support/wait.js';
import { changesAt, get, holding, post, preparedHomes } from './contenders/leyline.js';
import { cpuMs, dice, figure, generateServices, medianOf, onPath, printTable, progress, timed } from './measure.js';

const CASES = [
  [10, 1],
  [10_000, 1],
  [100_000, 1],
  [10_000, 1000],
  [100_000, 1000],
];
const STALL_MS = 50;

async function stallOf(home) {
  return 1000 * Number(/delay_seconds\{statistic="max"\} (\S+)/.exec((await get(home, '/metrics')).text())[1]);
}

/** Output goes to a file, so that reading it here is not part of the time. */
async function shell(script, ...args) {
  const { code, stderr } = await new Process(['sh', '-c', script, 'sh', ...args]).done;
  if (code !== 0) throw new Error(`${args.join(' ')} exited ${code}: ${stderr}`);
}

async function measureCase(count, providers, record) {
  const services = generateServices(count, { ttl: 3_600_000 });
  const signers = providers > 1 ? Array.from({ length: providers }, () => new Signer()) : [];
  const peer = await startOldPeer();
  const [provider, node] = await preparedHomes(2, [peer, ...signers]);
  await provider.serve();
  await node.serve('--peer', provider.listen, '--dns', '0', '--http', '0');
  const output = file('output', '');
  const cli = (home, ...args) => shell(`"$@" > ${output}`, process.execPath, BIN, '--home', home.path, ...args);
  const any = () => dice.pick(services);
  const time = async (title, work, rounds = 1) => {
    const running = () => [provider, node].filter((home) => home.node.code === undefined);
    await Promise.all(running().map(stallOf));
    const took = await medianOf(rounds, () => timed(work));
    record(title, took, Math.max(...(await Promise.all(running().map(stallOf)))));
  };

  if (providers === 1) {
    const json = file('services.json', services);
    const body = JSON.stringify(services);
    const yaml = file(
      'services.yaml',
      services
        .map(
          ({ name, tags, metadata }) =>
            `- name: ${name}\n  ttl: 1h\n  tags: [${tags}]\n  metadata:\n${Object.entries(metadata)
              .map(([key, value]) => `    ${key}: ${value}\n`)
              .join('')}`,
        )
        .join(''),
    );
    await time('`register --file`, JSON, until a peer has all', () =>
      cli(provider, 'register', '--file', json).then(() => holding(node, count)),
    );
    await time('`register --file --dry-run`, YAML', () =>
      cli(provider, 'register', '--file', yaml, '--dry-run', '--prune'),
    );
    await time('HTTP: POST of them all again, as one array', () => post(provider, body));
    await time('`discover --local`', () => cli(provider, 'discover', '--local'));
    await time('`drain`, `undrain`', () =>
      cli(provider, 'drain', services[0].name).then(() => cli(provider, 'undrain', services[0].name)),
    );
  } else {
    const descriptors = services.map(({ name, ...fields }, index) =>
      signers[index % providers].descriptor(name, fields),
    );
    await time('Wire: advertisements, until a peer has all', async () => {
      for (let start = 0; start < count; start += 2000)
        await peer.advertise(provider.address, ...descriptors.slice(start, start + 2000));
      await holding(node, count);
    });
  }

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
  const resolver = new Resolver();
  resolver.setServers([node.status.dns]);
  await time('DNS: A', () => resolver.resolve4(`${any().name}.service.leyline`), 300);
  await time('Wire: query by tag', () => peer.query(node.address, { tags: [any().tags[0]] }), 9);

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

  const library = await startNode({ peers: [provider.address] });
  await cli(provider, 'trust', 'allow', library.publicKey);
  await time('Library: allow, until all are held', async () => {
    for (const { key } of providers > 1 ? signers : [provider]) await library.allowAgent(key);
  });
  await time('Library: name', () => library.discoverServices({ name: any().name }), 300);
  await time('Library: tag', () => library.discoverServices({ tags: [any().tags[0]] }), 100);
  await time('Library: all', () => library.discoverServices());
  await library.stop();

  const keys = (providers > 1 ? signers : [provider]).map(({ key }) => key);
  await time('`trust block`, until all are purged', () =>
    cli(node, 'trust', 'block', ...keys).then(() => holding(node, 0)),
  );
  if (providers > 1) return;
  await cli(node, 'trust', 'remove', provider.key);
  await time('`trust allow`, until all are held', () =>
    cli(node, 'trust', 'allow', provider.key).then(() => holding(node, count)),
  );
  await time('`stop`, until a peer has none', () => provider.stop().then(() => holding(node, 0)));
  await time('Restart, until a peer has all', () => provider.serve().then(() => holding(node, count)));
  await time('`keys rotate`, until a peer has all', async () => {
    await cli(provider, 'keys', 'rotate');
    await eventually(async () => (await get(node, `/v1/services?limit=1&provider=${provider.key}`)).text() === '[]');
    await holding(node, count);
  });

  const ttl = Math.max(2000, count * 0.6);
  await post(
    provider,
    services.map((service) => ({ ...service, ttl })),
  );
  await eventually(
    async () => (await get(node, `/v1/services?name=${services.at(-1).name}`)).json()[0].ttl === ttl,
    120_000,
  );
  await Promise.all([provider, node].map(stallOf));
  const used = () => cpuMs(provider.status.pid) + cpuMs(node.status.pid);
  const before = used();
  await sleep(0.8 * ttl);
  record(
    'A round of renewals, CPU of both nodes',
    used() - before,
    Math.max(...(await Promise.all([provider, node].map(stallOf)))),
  );
  await holding(node, count);
  await time('`register --prune`, until a peer has none', () =>
    cli(provider, 'register', '--file', file('none.json', []), '--prune').then(() => holding(node, 0)),
  );
}

export async function wide(only) {
  const cases = CASES.filter((each) => !only || each.join('x') === only);
  const rows = new Map();
  for (const [column, [count, providers]] of cases.entries()) {
    progress(`${count} services of ${providers} providers`);
    await measureCase(count, providers, (title, took, stall) => {
      const row = rows.get(title) ?? { times: cases.map(() => ''), stall: 0 };
      row.times[column] = figure(took, 'ms');
      rows.set(title, { ...row, stall: Math.max(row.stall, stall) });
    });
    await disposeAll();
  }
  const stall = (ms) => (ms > STALL_MS ? `**${figure(ms, 'ms')}**` : figure(Math.round(ms), 'ms'));
  printTable(
    ['Services / providers', ...cases.map((each) => each.map((number) => figure(number)).join(' / ')), 'Longest stall'],
    [...rows].map(([title, row]) => [title, ...row.times, stall(row.stall)]),
  );
}
