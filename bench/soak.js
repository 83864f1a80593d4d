// Services, watchers, calls and peers come and go for some minutes. It fails if the node grows in any way.
import { readdirSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { backend, forwarded } from '../test/support/calls.js';
import { askDns } from '../test/support/dns.js';
import { withPass } from '../test/support/fleet.js';
import { LeylineNode } from '../test/support/library.js';
import { preparedHomes } from '../test/support/prepared-homes.js';
import { changesAt, get, post } from './contenders/leyline.js';
import { dice, figure, generateServices, printTable, progress, residentMiB } from './measure.js';

const SAMPLE_EVERY_MS = 2000;
const QUARTERS = 4;
/** How far the last quarter's peak may pass the second's. The first is left for warming up. */
const TOLERANCE = 1.15;

export async function soak(minutes = '20') {
  const [node, steady, restarting] = await preparedHomes(3);
  await node.serve('--dns', '0', '--share', 'own');
  for (const home of [steady, restarting]) await home.serve('--peer', node.listen);
  await post(restarting, generateServices(200, { ttl: '10s' }));
  const echo = await backend();
  await node.register('echo', '--expose', echo.address, '--allow', 'fleet', '--url', 'tcp://10.0.0.1:1');
  await node.register('flapping');
  const forwarder = await forwarded(steady, 'echo', '--wait', '10s');
  const { pass } = await node.json(['pass', '--name', 'ci']);
  const call = (name, body) => node.http(`/v1/call/${name}`, { method: 'POST', body });
  const [start, duration] = [performance.now(), minutes * 60_000];
  const counts = {};
  const repeat = async (name, pause, action) => {
    for (counts[name] = 0; performance.now() - start < duration; counts[name]++)
      await action().then(() => sleep(pause));
  };

  // On a busy host a peer's restart can outlast its services' TTL, and the node then rightly says that it cannot tell.
  const ask = async (path) => {
    const { status, text } = await node.http(path);
    if (status !== 200 && status !== 503) throw new Error(text());
    counts['answers in doubt'] = (counts['answers in doubt'] ?? 0) + Number(status === 503);
  };

  void node.node.exited.then(([code]) => code && console.error(node.node.stderr.slice(-2000)));
  const quarters = Array.from({ length: QUARTERS }, () => ({}));
  await Promise.all([
    ...[node, steady].map((home, index) => {
      const ids = [];
      return repeat(index ? 'remote services' : 'own services', 50, async () => {
        const check = dice.chance(0.1) ? { tcp: steady.listen, interval: '5s' } : undefined;
        ids.push(
          (
            await home.http('/v1/services', { method: 'POST', body: generateServices(1, { ttl: '10s', check })[0] })
          ).json().id,
        );
        if (ids.length > 200) await home.http(`/v1/services/${ids.shift()}`, { method: 'DELETE' });
      });
    }),
    repeat('watchers', 0, () => changesAt(node).then((watcher) => sleep(200).then(watcher.close))),
    repeat('lookups', 20, () => ask(`/v1/services?name=${dice.hex(8).slice(5)}`)),
    repeat('DNS lookups', 50, () => askDns(node, `${dice.pick(['echo', dice.hex(8)])}.service.leyline`)),
    repeat('blocking queries', 0, () => ask(`/v1/health/service/${dice.hex(8)}?index=${2 ** 53}&wait=100ms`)),
    repeat('calls', 50, async () => {
      const echoed = await connect(forwarder.port, '127.0.0.1').end(Buffer.alloc(20_000)).toArray();
      if (Buffer.concat(echoed).length !== 20_000) throw new Error('a call lost bytes');
      echo.sockets.length = 0;
    }),
    repeat('drains', 500, async () => {
      await call('drain', { service: 'flapping' });
      await call('undrain', { service: 'flapping' });
    }),
    repeat('jobs with a pass', 5000, () => withPass(pass).json(['resolve', 'echo'])),
    repeat('peer restarts', 10_000, () =>
      restarting.node.kill(dice.pick(['SIGKILL', 'SIGTERM', 'SIGUSR2'])).then(() => restarting.serve()),
    ),
    repeat('strangers', 1000, async () => {
      const stranger = new LeylineNode({ listen: ['127.0.0.1:0'], peers: [node.listen], mdns: false });
      await stranger.start();
      await stranger.allowAgent(node.key);
      await stranger.stop();
    }),
    repeat('samples', SAMPLE_EVERY_MS, async () => {
      const { pid } = node.status;
      const sample = {
        'Memory, MiB': residentMiB(pid),
        Descriptors: readdirSync(`/proc/${pid}/fd`).length,
        'Timers and other resources': Number(
          /\nleyline_active_resources (\d+)/.exec((await get(node, '/metrics')).text())[1],
        ),
        'State on disk, KiB': statSync(join(node.path, 'state/journal')).size / 1024,
      };
      const quarter = quarters[Math.min(QUARTERS - 1, Math.floor((QUARTERS * (performance.now() - start)) / duration))];
      for (const [name, value] of Object.entries(sample)) quarter[name] = Math.max(value, quarter[name] ?? 0);
      if (counts.samples % 30 === 0) progress(JSON.stringify(sample));
    }),
  ]);

  const isFlat = (name) => quarters.at(-1)[name] <= quarters[1][name] * TOLERANCE + 4;
  const names = Object.keys(quarters[0]);
  console.log(
    Object.entries(counts)
      .map(([name, count]) => `${figure(count)} ${name}`)
      .join(', '),
  );
  printTable(
    ['Peak in each quarter', '1', '2', '3', '4', 'Flat'],
    names.map((name) => [name, ...quarters.map((each) => figure(each[name])), isFlat(name) ? 'yes' : '**no**']),
  );
  if (!names.every(isFlat)) throw new Error('the node grew');
}
