// nginx, with retries off, before three backends on two hosts, fed by the example's own watch.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Process, ROOT } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

const SERVER = 'http.createServer((_, response) => response.end(process.argv[1])).listen(process.argv[2])';
const CUT_OFF_FOR = 30_000;

async function fleetOfThree(...proxyArgs) {
  const lan = new Lan();
  const [proxy, a, b] = [await lan.host(), await lan.host(), await lan.host()];
  await proxy.serve(...proxyArgs);
  for (const host of [a, b]) await (await host.serve()).join(proxy);
  return { proxy, a, b };
}

function cutOff(host) {
  for (const end of ['sport', 'dport']) host.drop(`iifname eth0 tcp ${end} 9876`);
}

const stateOf = async (host) => (await host.http('/v1/health')).json().state;

async function startNginx(host) {
  const directory = temporaryDirectory();
  const [config, servers, pid] = ['nginx.conf', 'web.servers', 'pid'].map((name) => join(directory, name));
  const example = readFileSync(join(ROOT, 'examples/nginx.conf'), 'utf8');
  writeFileSync(config, `pid ${pid};\n${example.replace('8080;', '8080; access_log off; proxy_next_upstream off;')}`);
  writeFileSync(servers, 'server 127.0.0.1:1 down;\n');
  const nginx = new Process([...host.prefix, 'nginx', '-c', config, '-e', 'stderr', '-g', 'daemon off;']);
  later(() => nginx.kill('SIGTERM'));
  await eventually(() => existsSync(pid));
  const script = `sh ${join(ROOT, 'examples/nginx-upstream.sh')} ${servers} -c ${config} -e stderr`;
  host.start(['watch', '--name', 'web', '--exact', '--exec', script]);
  return () => readFileSync(servers, 'utf8');
}

test('no request fails through restarts of backends and nodes, a rotation, and 30 s cut off', async () => {
  const { proxy, a, b } = await fleetOfThree();
  const upstream = await startNginx(proxy);
  const startBackend = async ([host, name, port]) => {
    const service = ['--name', 'web', '--port', port, '--check-tcp', `127.0.0.1:${port}`, '--stop-delay', '2s'];
    const wrapper = host.start(['register', ...service, '--', process.execPath, '-e', SERVER, name, port]);
    later(() => wrapper.kill('SIGTERM'));
    await eventually(() => upstream().includes(`${host.ip}:${port}`));
    return wrapper;
  };
  const backends = [
    [a, 'a1', '7001'],
    [a, 'a2', '7002'],
    [b, 'b1', '7001'],
  ];
  const wrappers = await Promise.all(backends.map(startBackend));
  const all = upstream();
  await eventually(() => proxy.sh('curl -sf --noproxy "*" 127.0.0.1:8080'));
  const program = join(ROOT, 'test/programs/steady-requests.js');
  const load = new Process([...proxy.prefix, process.execPath, program, 'http://127.0.0.1:8080'], { keepInput: true });

  for (const [index, backend] of backends.entries()) {
    await wrappers[index].kill('SIGTERM');
    await startBackend(backend);
  }
  for (const host of [a, b, proxy]) {
    later(() => host.run(['stop']));
    await host.json(['restart']);
  }
  await b.json(['keys', 'rotate']);
  await eventually(async () => (await proxy.json(['status'])).peers === 2);
  cutOff(proxy);
  await sleep(CUT_OFF_FOR);
  expect([await stateOf(proxy), upstream()]).toEqual(['cut-off', all]);
  proxy.heal();
  await eventually(async () => (await proxy.json(['status'])).peers === 2);

  load.child.stdin.end();
  const answers = JSON.parse((await load.done).stdout);
  process.stderr.write(`${JSON.stringify(answers)}\n`);
  expect([Object.keys(answers).sort(), upstream()]).toEqual([['a1', 'a2', 'b1'], all]);
}, 180_000);

test('a node whose port is blocked serves what it knew as stale, and never says that nothing matches', async () => {
  const { proxy, a, b } = await fleetOfThree('--dns', '8600');
  await a.register('db', '--port', '5432');
  await b.register('brief', '--port', '80', '--ttl', '4s');
  const watcher = await proxy.watch('--name', 'brief');
  const dig = (name) => proxy.sh(`dig -p 8600 @127.0.0.1 ${name}.service.leyline`);
  cutOff(proxy);
  await eventually(async () => (await stateOf(proxy)) === 'cut-off');

  expect(await proxy.run(['resolve', 'db'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`${a.ip}:5432`),
    stderr: expect.stringContaining('cut off'),
  });
  expect(await proxy.http('/v1/services?name=db')).toMatchObject({ status: 200, headers: { 'leyline-stale': 'true' } });
  expect(dig('db')).toContain(a.ip);
  for (const args of [
    ['resolve', 'other'],
    ['discover', '--name', 'other'],
    ['discover', '--name', 'db', '--min', '1'],
    ['resolve', 'db', '--wait', '200ms'],
  ])
    expect([args, (await proxy.fails(args)).exit]).toEqual([args, 4]);
  expect((await proxy.http('/v1/prometheus?name=other')).status).toBe(503);
  await eventually(() => dig('brief').includes('SERVFAIL'));
  expect(watcher.lines.map(({ type }) => type)).toEqual(['added', 'synced']);

  proxy.heal();
  await eventually(() => dig('brief').includes(b.ip));
  await eventually(() => dig('other').includes('NXDOMAIN'), 5000);
}, 120_000);
