import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { BIN, Home, LOOPBACK, Process, file, freePort, listening, pair, serve } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';

test('each change on one node is the answer on another at once, with no sleep', async () => {
  const provider = await serve();
  const first = await provider.register(
    'api',
    '--tag',
    'a,b',
    '--tag',
    'c',
    '--meta',
    'z=1=2',
    '--url',
    'http://10.0.0.5:80',
    '--ttl',
    '1h30m',
  );
  expect(first).toMatchObject({
    tags: ['a', 'b', 'c'],
    metadata: { url: 'http://10.0.0.5:80', z: '1=2' },
    ttl: 5_400_000,
  });
  const consumer = await serve('--peer', provider.address);
  const empty = await consumer.run(['discover', '--json']);
  expect(empty).toMatchObject({
    code: 0,
    stdout: '[]\n',
    stderr: expect.stringContaining(`trust allow ${provider.key}`),
  });

  await consumer.allow(provider);
  expect(await consumer.json(['discover'])).toEqual([first]);
  const again = await provider.run(['register', '--name', 'api', '--tag', 'new']);
  expect(again).toMatchObject({ stdout: `updated api (${first.id})\n`, stderr: 'Acknowledged by 1 of 1 peer.\n' });
  expect(await consumer.json(['discover'])).toMatchObject([{ id: first.id, tags: ['new'] }]);

  await consumer.stop();
  await provider.register('api', '--instance', '2');
  await consumer.serve();
  expect(await consumer.names()).toEqual(['api', 'api']);
  expect(await provider.json(['unregister', 'api', '--instance', '2'])).toHaveLength(1);
  expect(await consumer.json(['status'])).toMatchObject({ peers: 1, services: { local: 0, remote: 1 } });
  await provider.json(['unregister', first.id.toUpperCase()]);
  expect(await consumer.names()).toEqual([]);
  expect(await provider.fails(['unregister', 'api'])).toMatchObject({ exit: 1, code: 'not-found' });
});

test('filters and formats', async () => {
  const node = await serve();
  const services = [
    { name: 'b-Écho', tags: ['x:1', 'y'], metadata: { region: 'eu' }, url: 'https://b.test' },
    { name: 'a', tags: ['x:2'], metadata: { region: 'us' } },
    { name: 'c', tags: ['y'] },
  ];
  const [b] = await node.json(['register', '--file', '-'], { input: JSON.stringify(services) });
  const cases = [
    [[], 'a b-Écho c'],
    [['--tag', 'x:*'], 'a b-Écho'],
    [['--tag', 'x:*,y', '--all-tags'], 'b-Écho'],
    [['--not-tag', 'y'], 'a'],
    [['--name', 'E\u0301CH'], 'b-Écho'],
    [['--meta', 'region'], 'a b-Écho'],
    [['--meta', 'region=us'], 'a'],
    [['--id', b.id], 'b-Écho'],
    [['--provider', node.status.peerId, '--limit', '2'], 'a b-Écho'],
    [['--provider', new Signer().key], ''],
  ];
  for (const [filters, expected] of cases)
    expect([filters, (await node.names(...filters)).join(' ')]).toEqual([filters, expected]);

  const lines = node.start(['discover', '--format', 'ndjson']);
  await lines.done;
  expect(lines.lines).toEqual(await node.json(['discover']));
  expect(await node.json(['discover', '--format', 'prometheus'])).toMatchObject([
    { targets: ['b.test:443'], labels: { __scheme__: 'https' } },
  ]);
  expect((await node.run(['discover', '--name', 'b-'])).stdout).toMatch(
    new RegExp(`^NAME +TAGS .*\nb-Écho +x:1,y +https://b.test +${node.key} `),
  );
  expect(await node.fails(['discover', '--min', '4'])).toMatchObject({ exit: 3 });
  expect(await node.names('--min', '3', '--limit', '1')).toEqual(['a']);
});

test('verify accepts what discover printed, and exits 1 on any change to it', async () => {
  const home = new Home();
  const good = await home.register('api', '--meta', 'z=1', '--meta', 'a=2');
  expect(Object.keys(good.metadata)).toEqual(['a', 'z']);
  expect(await home.json(['verify'], { input: (await home.run(['discover', '--json'])).stdout })).toEqual([
    { id: good.id, valid: true },
  ]);
  const { code, stdout } = await home.run([
    'verify',
    '--json',
    file('two.json', [good, { ...good, name: 'other' }, 7]),
  ]);
  expect([code, JSON.parse(stdout).map(({ reason }) => reason)]).toEqual([
    1,
    [undefined, 'bad-signature', 'malformed'],
  ]);
});

test('with an empty home and no node, discover asks a peer and leaves nothing behind', async () => {
  const provider = await serve();
  await provider.register('api', '--tag', 't');
  await provider.register('other');
  const home = new Home();
  const ask = ['--peer', provider.listen, '--tag', 't'];
  expect(await home.names(...ask, '--trust', provider.key.toUpperCase())).toEqual(['api']);
  expect(await home.hidden(...ask)).toEqual(['untrusted api']);
  expect(existsSync(home.path)).toBe(false);

  expect(await home.fails(['discover', '--peer', `127.0.0.1:${await freePort()}`])).toMatchObject({
    exit: 4,
    message: expect.stringContaining('refused'),
  });
  const impostor = provider.address.replace(provider.status.peerId, new Signer().peerId);
  expect(await home.fails(['discover', '--peer', impostor])).toMatchObject({
    exit: 4,
    message: expect.stringContaining('wrong key'),
  });
  expect(await home.fails(['status'])).toMatchObject({ exit: 4, code: 'no-node' });
});

test('--peer and --trust are honoured beside a running node, for that run only', async () => {
  const [provider, node] = await Promise.all([serve(), serve()]);
  await Promise.all([provider.register('theirs'), node.register('ours', '--check-cmd', 'true')]);
  expect(await node.names('--peer', provider.address, '--trust', provider.key)).toEqual(['ours', 'theirs']);
  expect(await node.names()).toEqual(['ours']);
  expect(
    await node.fails(['register', '--name', 'x'], { env: { LEYLINE_KEY: new Signer().privateKey } }),
  ).toMatchObject({ exit: 2 });
});

test('with no node, register saves; with --peer it also delivers, from many commands that share one key', async () => {
  const hub = await serve();
  const { privateKey, key } = new Signer();
  const job = () => Object.assign(new Home(), { env: { LEYLINE_KEY: privateKey } });
  expect(await job().fails(['register', '--name', 'early', '--peer', hub.address])).toMatchObject({
    exit: 1,
    hint: expect.stringContaining(`trust allow ${key}`),
  });

  await hub.allow({ key });
  const jobs = [job(), job(), job()];
  await Promise.all(jobs.map((home, index) => home.register(`job-${index}`, '--peer', hub.address)));
  expect(await hub.names()).toEqual(['job-0', 'job-1', 'job-2']);
  await jobs[1].json(['unregister', 'job-1', '--peer', hub.address]);
  expect(
    await jobs[1].fails(['register', '--name', 'ill', '--check-cmd', 'false', '--peer', hub.address]),
  ).toMatchObject({ exit: 1 });
  await jobs[2].json(['drain', 'job-2']);
  await jobs[2].register('next', '--peer', hub.address);
  expect(await hub.names()).toEqual(['job-0', 'next']);
  expect((await hub.json(['status'])).warnings).toEqual([]);

  const home = new Home();
  expect((await home.run(['register', '--name', 'saved'])).stderr).toContain(
    `not advertised, since no node is running in ${home.path}`,
  );
  expect(await home.run(['discover', '--format', 'ndjson'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('"saved"'),
    stderr: expect.stringContaining("no other host's services"),
  });
  await home.serve('--peer', hub.address);
  await hub.allow(home);
  await home.node.kill();
  await eventually(async () => expect(await hub.names('--name', 'saved')).toEqual([]));
  await home.register('after-crash', '--peer', hub.address);
  expect(await hub.names('--provider', home.key)).toEqual(['after-crash']);
});

test('bad input exits 2, names the flag or field, and changes nothing', async () => {
  const home = new Home();
  const cases = [
    [['register', '--name', 'x', '--ttl', 'soon'], '--ttl "soon" is not a duration'],
    [['register', '--name', 'x', '--ttl', '25h'], '--ttl must be at most 1d'],
    [['register', '--name', 'x'.repeat(257)], '--name is 257 characters long'],
    [['register', '--name', 'x', '--meta', 'novalue'], '--meta "novalue"'],
    [['register', '--name', 'x', '--check-tcp', 'nowhere'], '--check-tcp must be HOST:PORT'],
    [['register', '--name', 'x', '--tag', 'a', 'b'], 'unexpected argument "b"'],
    [
      ['register', '--file', file('s.yaml', '- name: a\n- name: b\n  tgas: [x]\n')],
      's.yaml: service 2 ("b") has the unknown field "tgas"; did you mean "tags"?',
    ],
    [['register', '--file', file('s.json', '{\n"name": "a",\n}')], 's.json is not valid JSON at line 3'],
    [['register', '--file', file('s.json', '')], 's.json is empty'],
    [['register', '--file', 'missing.json'], 'cannot read missing.json'],
    [['register', '--file', 'a', '--file', 'b'], '--file can be given only once'],
    [['register', '--name', 'x', '--'], 'no command after'],
    [['discover', '--limit', 'ten'], '--limit must be a number'],
    [['discover', '--tag', ''], '--tag must not be empty'],
    [['discover', '--peer', '999.1.1.1:1'], '--peer "999.1.1.1:1" is not an address'],
    [['discover', '--trust', 'abc'], '--trust: "abc" is not a public key'],
    [['discover', '--wait', 'ever'], "'--wait <duration>'"],
    [['trust', 'allow', 'abc'], 'KEY: "abc" is not a public key'],
    [['trust', 'allow', '00'.repeat(32)], 'is not a usable Ed25519 key'],
    [['serve', '--listen', 'nowhere'], '--listen "nowhere" is not an address'],
    [['join', 'leyline1.cutshort'], 'TOKEN is not a leyline invite'],
    [['discoverr'], 'Did you mean discover?'],
  ];
  for (const [args, message] of cases)
    expect(await home.fails(args)).toMatchObject({
      exit: 2,
      code: 'invalid-input',
      message: expect.stringContaining(message),
    });
  expect(existsSync(home.path)).toBe(false);
});

test('keys gen refuses to replace an identity, and --force keeps the old one', async () => {
  const home = new Home();
  expect(await home.fails(['keys', 'show'])).toMatchObject({ exit: 1 });
  const first = await home.json(['keys', 'gen']);
  const stored = readFileSync(join(home.path, 'identity.json'), 'utf8');
  expect(new Signer(JSON.parse(stored).privateKey)).toMatchObject({ key: first.publicKey, peerId: first.peerId });
  expect([home.path, join(home.path, 'identity.json')].map((path) => statSync(path).mode & 0o777)).toEqual([
    0o700, 0o600,
  ]);
  expect(await home.fails(['keys', 'gen'])).toMatchObject({ exit: 1, code: 'conflict' });
  expect(await home.json(['keys', 'show'])).toEqual(first);
  expect(await home.json(['keys', 'gen', '--force'])).not.toEqual(first);
  expect(
    readFileSync(
      join(
        home.path,
        readdirSync(home.path).find((name) => name.endsWith('.bak')),
      ),
      'utf8',
    ),
  ).toBe(stored);
});

test('serve --detach works from a home too long for a socket, and keeps a second node out', async () => {
  const home = new Home(join(temporaryDirectory(), 'long-'.repeat(30)));
  later(() => home.run(['stop']));
  home.status = await home.json(['serve', '--detach', ...LOOPBACK]);
  expect(statSync(home.status.socket).mode & 0o777).toBe(0o600);
  expect((await home.http('/v1/status')).json().pid).toBe(home.status.pid);
  expect(await home.fails(['serve', '--detach', ...LOOPBACK])).toMatchObject({
    exit: 1,
    message: expect.stringContaining(`pid ${home.status.pid}`),
  });
  await home.json(['stop']);
  expect(existsSync(home.status.socket)).toBe(false);
  expect(await home.fails(['stop'])).toMatchObject({ exit: 4 });

  const taken = await listening(createServer());
  expect(await home.fails(['serve', '--detach', '--listen', `127.0.0.1:${taken}`])).toMatchObject({
    exit: 1,
    message: expect.stringContaining('EADDRINUSE'),
  });
});

test.each(['SIGINT', 'SIGTERM'])('%s stops the node cleanly, and its log is JSON', async (signal) => {
  const { provider, consumer } = await pair();
  await provider.register('api');
  await provider.node.kill(signal);
  const { code, stderr } = await provider.node.done;
  expect([code, await consumer.hidden()]).toEqual([0, ['stopped api']]);
  expect(
    stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).message),
  ).toEqual(expect.arrayContaining(['serving', 'peer connected', 'stopped']));
});

test('settings come from a flag, then a variable, then the config file, and never from the working directory', async () => {
  const [home, cwd] = [new Home(), temporaryDirectory()];
  mkdirSync(join(cwd, '.config'));
  mkdirSync(home.path);
  writeFileSync(join(cwd, '.config/config.js'), "require('fs').writeFileSync('ran', '')");
  writeFileSync(join(cwd, 'config.yaml'), 'bad: true');
  writeFileSync(
    join(home.path, 'config.yaml'),
    '\uFEFF# ours\r\n\r\nshare: All\r\nrelay: False\r\nlisten: 127.0.0.1:0\r\n',
  );
  const shareWith = async (args, env) => {
    const node = home.start(['serve', '--json', ...args], { cwd, env });
    await node.until(({ stdout }) => stdout.endsWith('\n'));
    await node.kill('SIGTERM');
    return JSON.parse(node.stdout).share;
  };
  expect(await shareWith([])).toBe('all');
  expect(await shareWith([], { LEYLINE_SHARE: 'none' })).toBe('none');
  expect(await shareWith(['--share', 'own'], { LEYLINE_SHARE: 'none' })).toBe('own');

  writeFileSync(join(home.path, 'config.yaml'), 'lisen: 127.0.0.1:0');
  expect(await home.fails(['serve'])).toMatchObject({
    exit: 2,
    message: expect.stringMatching(/config.yaml .*"lisen"; did you mean "listen"/),
  });
  for (const config of ['.config/config.js', file('c.yaml', `$import: ${join(cwd, '.config/config.js')}`)])
    expect(await home.fails(['serve', '--config', config], { cwd })).toMatchObject({ exit: 2 });
  expect(existsSync(join(cwd, 'ran'))).toBe(false);
});

test('SIGHUP applies a new config and keeps the running one if it is bad', async () => {
  const [other, node] = await Promise.all([serve(), serve()]);
  await Promise.all([other.register('theirs'), node.register('ours'), node.allow(other)]);
  const reload = async (config, logged, count) => {
    writeFileSync(join(node.path, 'config.yaml'), config);
    node.node.child.kill('SIGHUP');
    await node.node.until(({ stderr }) => stderr.split(logged).length > count);
  };
  await reload(`peers: [${other.address}]\nhttp: 0`, 'reloaded', 1);
  expect(await node.names('--min', '2', '--wait', '10s')).toEqual(['ours', 'theirs']);
  await reload('share: everyone', 'keeping the running settings', 1);
  expect(await node.json(['status'])).toMatchObject({ share: 'own', http: expect.stringMatching(/^127.0.0.1:\d+$/) });
  await reload('share: all', 'reloaded', 2);
  expect(await node.json(['status'])).toMatchObject({
    share: 'all',
    pid: node.status.pid,
    multiaddrs: node.status.multiaddrs,
  });
  expect(await node.names('--min', '2', '--wait', '10s')).toEqual(['ours', 'theirs']);
});

test('a closed pipe is not an error', async () => {
  const node = await serve();
  await node.json([
    'register',
    '--file',
    file(
      'many.json',
      Array.from({ length: 1500 }, (_, index) => ({ name: `service-${index}` })),
    ),
  ]);
  const script = `("$@"; echo "exit $?" >&2) | head -1`;
  const { stdout, stderr } = await new Process([
    'sh',
    '-c',
    script,
    'sh',
    process.execPath,
    BIN,
    '--home',
    node.path,
    'discover',
  ]).done;
  expect([stdout.slice(0, 4), stderr]).toEqual(['NAME', 'exit 0\n']);
});

test('a service that is slow to start does not wait a whole interval for its second check', async () => {
  const [home, port] = [await serve(), await freePort()];
  await home.register('slow', '--check-tcp', `127.0.0.1:${port}`, '--check-interval', '1h');
  expect(await home.json(['status'])).toMatchObject({ services: { local: 0 }, unadvertised: 1 });
  await listening(createServer(), port);
  expect(await home.names('--wait', '40s')).toEqual(['slow']);
});

test('help goes to any depth, and never runs the command that it is asked about', async () => {
  const home = new Home();
  expect((await home.run(['help', 'trust', 'revoke'])).stdout).toMatch(/^Usage: leyline trust revoke /);
  expect((await home.run(['help', 'register', '--name'])).stdout).toMatch(/^Usage: leyline register /);
  expect((await home.run(['help', 'nonsense'])).code).toBe(2);
  expect(existsSync(home.path)).toBe(false);
});
