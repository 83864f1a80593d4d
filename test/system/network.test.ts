import { Home, Process } from '../support/cli.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

const sees = (node, expected, limit) =>
  eventually(
    async () => expect((await node.http('/v1/services')).json().map(({ name }) => name)).toEqual(expected),
    limit,
  );
const report = (text) => process.stderr.write(`${text}\n`);

async function fleetOn(hosts, ...args) {
  for (const [index, host] of hosts.entries()) {
    await host.serve(...args);
    await host.register(`of-${index}`);
    if (index > 0) await host.join(hosts[0]);
  }
  const names = hosts.map((_, index) => `of-${index}`);
  for (const host of hosts) await sees(host, names);
  return names;
}

test('two hosts find each other by mDNS with no address given, and again after either restarts', async () => {
  const lan = new Lan();
  const [a, b] = [await lan.host(), await lan.host()];
  // A new port on every start, so that a remembered address is of no use.
  const start = (host) => Object.assign(host, { env: { LEYLINE_MDNS: '' } }).serve('--listen', '0.0.0.0:0');
  await start(a);
  await start(b);
  await Promise.all([a.register('a'), b.register('b'), a.allow(b), b.allow(a)]);
  for (const restarted of [a, b, undefined]) {
    for (const host of [a, b]) await sees(host, ['a', 'b']);
    await restarted?.node.kill();
    if (restarted) await start(restarted);
  }

  const visitor = Object.assign(await lan.host(), { env: { LEYLINE_MDNS: '' } });
  expect(await visitor.names('--trust', a.key, '--trust', b.key)).toEqual(['a', 'b']);
  await Promise.all([a.stop(), b.stop()]);
  expect(await visitor.run(['discover', '--json'])).toMatchObject({
    code: 0,
    stdout: '[]\n',
    stderr: expect.stringContaining('No peer was found'),
  });
  expect((await visitor.run(['doctor'])).stdout).toMatch(/ok +multicast/);
  visitor.sh('ip route del 224.0.0.0/4');
  expect((await visitor.run(['doctor'])).stdout).toMatch(/FAIL +multicast/);
});

test('IPv6 and DNS names work for --listen, --announce and --peer', async () => {
  const lan = new Lan();
  const [a, b] = [await lan.host(), await lan.host()];
  await a.serve(
    '--listen',
    `[${a.ip6}]:9876`,
    '--listen',
    'localhost:9877',
    '--announce',
    'localhost:9877',
    '--announce',
    `[${a.ip6}]:9876`,
  );
  await a.register('api');
  expect(await b.json(['discover', '--peer', `[${a.ip6}]:9876`, '--trust', a.key])).toMatchObject([
    { multiaddrs: [expect.stringMatching('^/dns/localhost/tcp/9877/'), expect.stringMatching('^/ip6/fd77::1/')] },
  ]);
  expect(
    await Object.assign(new Home(), { prefix: a.prefix }).names('--peer', 'localhost:9877', '--trust', a.key),
  ).toEqual(['api']);
});

test('a host that announces only loopback is still dialled where it was, and a pipeline beside it has no fault', async () => {
  const lan = new Lan();
  const hosts = [await lan.host(), await lan.host()];
  const [a, b] = hosts;
  const names = await fleetOn(hosts);
  // What a host announces while its network is down.
  await b.node.kill();
  await b.serve('--announce', '127.0.0.1:9876');
  await b.register('back');
  await sees(a, ['back', ...names]);

  const pipeline = Object.assign(new Home(), { prefix: b.prefix, env: { LEYLINE_MDNS: '' } });
  await pipeline.join(a);
  b.sh('ip route flush 224.0.0.0/4');
  expect(await pipeline.run(['doctor'])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/note +port[^]*note +multicast/),
  });

  await b.node.kill();
  await eventually(async () =>
    expect(await a.json(['peers'])).toMatchObject([{ lastError: expect.stringContaining('refused') }]),
  );
});

test('a partition with changes on both sides converges within 5 s of healing', async () => {
  const lan = new Lan();
  const hosts = [await lan.host(), await lan.host(), await lan.host(), await lan.host()];
  await fleetOn(hosts);
  const [left, right] = [hosts.slice(0, 2), hosts.slice(2)];
  for (const [near, far] of [
    [left, right],
    [right, left],
  ])
    for (const host of near) host.drop(`ip saddr { ${far.map(({ ip }) => ip)} }`);
  await Promise.all([sees(left[0], ['of-0', 'of-1']), sees(right[0], ['of-2', 'of-3'])]);
  for (const [index, host] of [
    [1, left[1]],
    [3, right[1]],
  ])
    await Promise.all([host.register(`new-${index}`), host.json(['unregister', `of-${index}`])]);
  // Long enough for the links to be given up, so that healing must dial afresh.
  await eventually(
    async () =>
      expect((await left[0].json(['peers'])).filter(({ lastError }) => lastError === 'timed out')).toHaveLength(2),
    30_000,
  );

  for (const host of hosts) host.heal();
  const healed = performance.now();
  await Promise.all(hosts.map((host) => sees(host, ['new-1', 'new-3', 'of-0', 'of-2'], 5000)));
  report(`converged ${Math.round(performance.now() - healed)} ms after healing`);
});

test('100 ms of delay with 5% loss causes no lasting false removal', async () => {
  const lan = new Lan();
  const [near, far] = [await lan.host(), await lan.host({ delay: 100 })];
  const names = await fleetOn([near, far]);
  expect((await near.json(['peers']))[0].roundTripMs).toBeGreaterThan(190);
  const watcher = await near.watch();
  for (const host of [near, far]) host.drop('numgen random mod 100 < 5');
  const start = performance.now();
  for (let change = 0; performance.now() - start < 60_000; change++) {
    await far.register('changing', '--description', String(change));
    await watcher.until(({ lines }) => lines.some(({ service }) => service?.description === String(change)));
  }
  await sees(near, ['changing', ...names], 10_000);
  report(
    `${watcher.lines.filter(({ type }) => type === 'removed').length} passing removals in a minute, over ${watcher.lines.length} changes`,
  );
}, 120_000);

test('two nodes that can each reach only a relay discover each other, and a stranger gets no slot', async () => {
  const lan = new Lan();
  const [relay, a, b, stranger] = [await lan.host(), await lan.host(), await lan.host(), await lan.host()];
  for (const host of [a, b, stranger]) host.drop('tcp flags & (syn | ack) == syn');
  await relay.serve('--relay');
  for (const host of [a, b, stranger]) await host.serve('--peer', relay.address);
  await Promise.all([
    a.register('a'),
    b.register('b'),
    a.allow(b),
    b.allow(a),
    relay.json(['trust', 'allow', a.key, b.key]),
  ]);

  for (const [host, other] of [
    [a, b],
    [b, a],
  ]) {
    await sees(host, ['a', 'b']);
    await eventually(async () =>
      expect((await host.json(['discover', '--provider', other.key]))[0].multiaddrs).toContain(
        `${relay.address}/p2p-circuit/p2p/${other.status.peerId}`,
      ),
    );
    await eventually(
      async () =>
        expect(await host.json(['peers'])).toContainEqual(
          expect.objectContaining({ publicKey: other.key, connected: true }),
        ),
      40_000,
    );
  }
  await stranger.node.until(({ stderr }) => stderr.includes('relay gave no slot'));
  expect((await stranger.json(['status'])).multiaddrs).toHaveLength(1);

  await relay.node.kill();
  await sees(a, ['a']);
  await relay.serve('--relay');
  await eventually(async () => expect((await a.json(['discover', '--provider', b.key]))[0].multiaddrs).toHaveLength(2));
}, 120_000);

test('HTTP and DNS clients on another host are not given the services of a share none provider', async () => {
  const lan = new Lan();
  const [hub, secret] = [await lan.host(), await lan.host()];
  await hub.serve('--http', '0.0.0.0:80', '--dns', '0.0.0.0:53');
  await secret.serve('--share', 'none');
  await Promise.all([
    hub.register('open', '--url', '10.0.0.1:1'),
    secret.register('secret', '--url', '10.0.0.2:1'),
    secret.join(hub),
  ]);
  await sees(hub, ['open', 'secret']);
  const from = async (host, address) =>
    (
      await new Process([
        ...host.prefix,
        'sh',
        '-c',
        `curl -s --noproxy '*' ${address}/v1/services | jq -r '.[].name'; dig +short @${address} open.service.leyline secret.service.leyline`,
      ]).done
    ).stdout;
  expect([await from(hub, '127.0.0.1'), await from(secret, hub.ip)]).toEqual([
    'open\nsecret\n10.0.0.1\n10.0.0.2\n',
    'open\n10.0.0.1\n',
  ]);
});
