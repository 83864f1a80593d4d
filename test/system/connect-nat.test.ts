// `connect` with real clients and servers, across routers that masquerade and let nothing in.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isRunning } from '../support/calls.js';
import { BIN, Home, Process, ROOT, file } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

const NODE = process.execPath;
const [MCP_SERVER, MCP_CLIENT] = ['server', 'client'].map((side) => join(ROOT, `test/programs/mcp-${side}.js`));
const CURL = ['sh', '-c', 'curl -sSf --noproxy "*" "$LEYLINE_URL"'];
const succeeded = (stdout) => expect.objectContaining({ code: 0, stdout });

/** Starts a server on a host, and waits until it listens on loopback. */
async function startServer(host, port, ...command) {
  const server = new Process([...host.prefix, ...command]);
  await eventually(() => host.sh('ss -Hltn').includes(`127.0.0.1:${port} `));
  return server;
}

const startWeb = (host, text) =>
  startServer(host, 8080, NODE, '-e', `http.createServer((_, out) => out.end('${text}')).listen(8080, '127.0.0.1')`);

/** A fleet whose issuer can be dialled, with a provider behind one NAT and a caller behind another. */
async function natFleet(...hubOptions) {
  const lan = new Lan();
  const [hub, provider, caller] = [await lan.host(), await lan.hostBehindNat(), await lan.hostBehindNat()];
  await Promise.all([hub.serve(...hubOptions), provider.serve(), caller.serve()]);
  await Promise.all([provider.join(hub), caller.join(hub, '--role', 'dev')]);
  await startWeb(provider, 'hello');
  await provider.register('web', '--expose', '8080', '--allow', 'role:dev', '--allow', 'role:ci');
  return { lan, hub, provider, caller };
}

async function startSshd(host) {
  const directory = temporaryDirectory();
  const [hostKey, userKey] = ['host', 'user'].map((name) => join(directory, name));
  for (const key of [hostKey, userKey]) execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', key]);
  mkdirSync('/run/sshd', { recursive: true });
  const settings = `ListenAddress 127.0.0.1:22\nHostKey ${hostKey}\nAuthorizedKeysFile ${userKey}.pub\nStrictModes no\nPidFile none\nUsePAM yes`;
  await startServer(host, 22, '/usr/sbin/sshd', '-D', '-e', '-f', file('sshd_config', settings));
  return userKey;
}

test('curl, redis-cli, ssh and MCP clients work from behind one NAT to behind another, through a relay', async () => {
  const { lan, hub, provider, caller } = await natFleet('--relay');
  const expose = (name, ...args) => provider.register(name, ...args, '--allow', 'role:dev');
  const onCaller = (...command) => new Process([...caller.prefix, ...command]).done;
  const connect = [NODE, BIN, '--home', caller.path, 'connect'];
  await startServer(provider, 6379, 'redis-server', '--bind', '127.0.0.1', '--save', '');
  await startServer(provider, 3000, NODE, MCP_SERVER, '3000');
  const userKey = await startSshd(provider);
  await expose('cache', '--expose', 'localhost:6379');
  await expose('shell', '--expose', '22');
  await expose('sums-by-stdio', '--mcp', '--expose-cmd', `${NODE} ${MCP_SERVER}`);
  await expose('sums-by-http', '--mcp', '--expose', '3000');

  expect(await caller.run(['connect', 'web', '--wait', '20s', '--', ...CURL])).toEqual(succeeded('hello'));
  const redis = 'redis-cli -p $LEYLINE_PORT set a 41 && redis-cli -h $LEYLINE_HOST -p $LEYLINE_PORT incr a';
  expect(await caller.run(['connect', 'cache', '--', 'sh', '-c', redis])).toEqual(succeeded('OK\n42\n'));
  const sshOptions = [
    `ProxyCommand=${connect.join(' ')} %h`,
    'StrictHostKeyChecking=no',
    'UserKnownHostsFile=/dev/null',
  ];
  const ssh = ['ssh', '-F', 'none', '-i', userKey, ...sshOptions.flatMap((each) => ['-o', each]), 'shell'];
  expect(await onCaller(...ssh, 'head -c 5000000 /dev/zero | tr "\\0" x')).toEqual(succeeded('x'.repeat(5_000_000)));

  const found = await caller.json(['discover', '--tag', 'skill:add', '--exposed', '--min', '2', '--wait', '20s']);
  const by = (transport) => found.find(({ metadata }) => metadata.transport === transport).name;
  expect(await onCaller(NODE, MCP_CLIENT, ...connect, by('stdio'))).toEqual(succeeded('42\n'));
  const overHttp = ['sh', '-c', `${NODE} ${MCP_CLIENT} $LEYLINE_URL`];
  expect(await onCaller(...connect, by('streamable-http'), '--', ...overHttp)).toEqual(succeeded('42\n'));

  await caller.stop();
  expect(await caller.run(['connect', 'web', '--', ...CURL])).toEqual(succeeded('hello'));
  const job = await lan.hostBehindNat();
  job.env = { LEYLINE_PASS: (await hub.json(['pass', '--name', 'ci', '--role', 'ci'])).pass };
  expect(await job.run(['connect', 'web', '--', ...CURL])).toEqual(succeeded('hello'));
  expect((await job.fails(['connect', 'cache'])).message).toContain('not allowed');
}, 120_000);

test('a relay that carries calls cannot make one, nor read one', async () => {
  const { hub, provider, caller } = await natFleet('--relay');
  const mark = join(temporaryDirectory(), 'started');
  await provider.register('tool', '--expose-cmd', `touch ${mark}; cat`, '--allow', 'role:dev');
  for (const name of ['web', 'tool'])
    expect((await hub.fails(['connect', name, '--wait', '10s'])).message).toContain('not allowed');
  expect(provider.sh(`ls ${join(mark, '..')}; ss -Htan dport = :8080`)).toBe('');

  // Every message that the relay decrypts, which is all that it can read of its own connections.
  const seen = file('seen', '');
  const spy = `const { createDecipheriv: make } = crypto;
    crypto.createDecipheriv = (...args) => {
      const decipher = make(...args), update = decipher.update.bind(decipher);
      decipher.update = (bytes) => (bytes = update(bytes), fs.appendFileSync('${seen}', bytes), bytes);
      return decipher;
    };`;
  await hub.stop();
  hub.env = {
    NODE_OPTIONS: `--require ${file('spy.cjs', `const crypto = require('crypto'), fs = require('fs'); ${spy}`)}`,
  };
  await hub.serve('--relay');
  const input = 'confidential '.repeat(10_000);
  expect(await caller.run(['connect', 'tool', '--wait', '20s'], { input })).toEqual(succeeded(input));
  const read = readFileSync(seen, 'latin1');
  expect(read).toContain('"name":"tool"');
  expect(read.length).toBeGreaterThan(2 * input.length);
  expect(read).not.toContain('confidential');
}, 120_000);

test('with only the provider behind NAT no relay is needed, and with both there is no route', async () => {
  const { hub, provider, caller } = await natFleet();
  await provider.register('web', '--expose', '8080', '--allow', 'fleet');
  expect(await hub.run(['connect', 'web', '--', ...CURL])).toEqual(succeeded('hello'));
  await caller.json(['discover', '--name', 'web', '--wait', '20s']);
  expect(await caller.fails(['connect', 'web'])).toMatchObject({
    exit: 1,
    message: expect.stringContaining('no route'),
    hint: expect.stringContaining('--relay'),
  });
});

test("relayed calls work again after the provider's public address changes in the middle of one", async () => {
  const { lan, hub, provider, caller } = await natFleet('--relay');
  await provider.register('echo', '--expose-cmd', 'cat', '--allow', 'fleet');
  const job = await lan.hostBehindNat();
  job.env = { LEYLINE_PASS: (await hub.json(['pass', '--name', 'ci'])).pass };
  const open = caller.start(['connect', 'echo', '--wait', '20s'], { keepInput: true });
  open.child.stdin.write('first');
  await open.until(({ stdout }) => stdout === 'first');
  const { ip, sh } = provider.router;
  sh(`ip addr del ${ip}/24 dev eth0; ip addr add ${ip.replace(/\d+$/, '200')}/24 dev eth0`);
  // Its next packet is refused, so it links anew before the relay has noticed any silence.
  await provider.register('other');
  await eventually(async () => expect(await job.run(['connect', 'echo'], { input: 'x' })).toEqual(succeeded('x')));
}, 90_000);

test.each([
  ['direct', 'hub'],
  ['relayed', 'caller'],
])(
  'bulk that fills a slow %s path both ways removes no service',
  async (_, who) => {
    const fleet = await natFleet('--relay');
    const { hub, provider, caller } = fleet;
    await Promise.all([hub.register('of-hub'), caller.register('of-caller')]);
    await provider.register('echo', '--expose-cmd', 'cat', '--allow', 'fleet');
    await fleet[who].run(['connect', 'echo', '--wait', '20s']);
    const watchers = await Promise.all([hub, provider, caller].map((host) => host.watch()));
    for (const device of ['eth0', 'inside'])
      provider.router.sh(`tc qdisc add dev ${device} root tbf rate 1mbit burst 10k latency 500ms`);
    const input = 'x'.repeat(1_200_000);
    expect(await fleet[who].run(['connect', 'echo'], { input })).toEqual(succeeded(input));
    const removals = watchers.map(({ lines }) => lines.filter(({ type }) => type === 'removed'));
    expect(removals.map((each) => each.map(({ service }) => service.name))).toEqual([[], [], []]);
    expect([hub, provider, caller].map(({ node }) => node.stderr).join()).not.toContain('fallen silent');
  },
  120_000,
);

test("HAProxy reads the caller's key and address from the PROXY header, over IPv4 and IPv6", async () => {
  const lan = new Lan();
  const [provider, caller] = [await lan.host(), await lan.host()];
  const config = `defaults\n mode http\n timeout client 9s\nfrontend edge\n bind 127.0.0.1:8080 accept-proxy
    http-request return status 200 content-type text/plain lf-string "%[fc_pp_unique_id] %ci"\n`;
  await startServer(provider, 8080, 'haproxy', '-db', '-f', file('haproxy.cfg', config));
  await provider.serve('--listen', `${provider.ip}:9876`, '--listen', `[${provider.ip6}]:9876`);
  await provider.register('edge', '--expose', '8080', '--proxy-protocol', '--allow', 'fleet');
  for (const [peer, from] of [
    [provider.ip, caller.ip],
    [`[${provider.ip6}]`, caller.ip6],
  ]) {
    const visitor = Object.assign(new Home(), { prefix: caller.prefix });
    visitor.key = (await visitor.json(['keys', 'gen'])).publicKey;
    await provider.allow(visitor);
    const run = await visitor.run([
      'connect',
      'edge',
      '--peer',
      `${peer}:9876`,
      '--trust',
      provider.key,
      '--',
      ...CURL,
    ]);
    expect(run).toEqual(succeeded(`${visitor.key} ${from}`));
  }
});

test('a command is ended when a client that it never hears from again has closed', async () => {
  const host = await new Lan().host();
  host.sh('echo 1 > /proc/sys/net/ipv4/tcp_fin_timeout');
  await host.serve();
  await host.register('deaf', '--expose-cmd', 'echo $$; exec sleep 600', '--allow', 'fleet');
  await host.start(['connect', 'deaf', '--listen', '7000']).until(({ stdout }) => stdout);
  const pid = host.sh(`bash -c 'head -1 < /dev/tcp/127.0.0.1/7000'`).trim();
  expect(isRunning(pid)).toBe(true);
  await eventually(() => !isRunning(pid), 40_000, 250);
});
