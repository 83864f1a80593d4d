// A fleet as people run one: a process for each node, joined by token, each with ten checked services, and some churn.
// The argument is the number of nodes. A hundred keep two cores busy, and their times are then mostly spent queueing.
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { batches } from '../src/util/slices.js';
import { Home, listening, serve } from '../test/support/cli.js';
import { later } from '../test/support/dispose.js';
import { eventually } from '../test/support/wait.js';
import { changesAt, get, post } from './contenders/leyline.js';
import {
  cpuMs,
  dice,
  figure,
  loopbackBytes,
  median,
  medianOf,
  printTable,
  progress,
  residentMiB,
  timed,
} from './measure.js';

const SERVICES_EACH = 10;
const STEADY_MS = 10_000;
const ROUNDS = 3;
const WAVE = 10;

const inWaves = (homes, act) =>
  timed(async () => {
    for (const wave of batches(homes, WAVE)) await Promise.all(wave.map(act));
  });

export async function fleet(size = '100') {
  const port = await listening(createServer((socket) => socket.destroy()));
  const nodes = [await serve()];
  const { token } = await nodes[0].json(['invite', '--uses', size]);
  progress(`joining ${size} nodes`);
  const members = Array.from({ length: size - 1 }, () => new Home());
  const joined = await inWaves(members, (home) => home.json(['join', token, '--name', dice.hex(8)]));
  progress('starting');
  const started = await inWaves(members, (home) => home.serve());
  nodes.push(...members);
  // One at a time, each death would have all the others find new routes.
  later(() => Promise.all(members.map(({ node }) => node.kill())));
  const current = await timed(async () => {
    for (const home of nodes) await eventually(() => get(home, '/v1/health'), 120_000, 100);
  });
  const watched = await Promise.all([nodes[0], nodes.at(-1)].map((home) => changesAt(home)));
  let removed = 0;
  for (const changes of watched) changes.on('removed', () => removed++);

  progress('registering');
  const checked = (name) => ({ name, port, check: { tcp: `127.0.0.1:${port}` } });
  const countAt = async (home) => (await get(home, '/v1/status')).json().services;
  let total = nodes.length * SERVICES_EACH;
  const allAgree = async () => {
    for (const home of nodes)
      await eventually(() => countAt(home).then(({ local, remote }) => local + remote === total), 120_000, 20);
  };
  const services = Array.from({ length: SERVICES_EACH }, (_, index) => checked(`app-${index}`));
  const loaded = await timed(() => inWaves(nodes, (home) => post(home, services)).then(allAgree));

  progress('steady');
  await sleep(STEADY_MS);
  const cpu = () => nodes.reduce((sum, { status }) => sum + cpuMs(status.pid), 0);
  const [cpuBefore, bytesBefore] = [cpu(), loopbackBytes()];
  await sleep(STEADY_MS);
  const steady = {
    cpu: (100 * (cpu() - cpuBefore)) / STEADY_MS,
    bytes: (1000 * (loopbackBytes() - bytesBefore)) / STEADY_MS,
  };
  const memory = median(nodes.map(({ status }) => residentMiB(status.pid)));
  const removedWrongly = removed;
  const links = await Promise.all(nodes.map(async (home) => (await get(home, '/v1/status')).json().peers));

  progress('churn');
  const change = (by, action) =>
    medianOf(ROUNDS, (round) => {
      total += by;
      return timed(() => action(round).then(allAgree));
    });
  const takeOne = () => nodes.splice(1 + dice.below(nodes.length - 1), 1)[0];
  const crashed = await change(-SERVICES_EACH, () => takeOne().node.kill());
  const stopped = await change(-SERVICES_EACH, () => takeOne().stop());
  const added = await change(1, (round) => post(dice.pick(nodes), checked(`new-${round}`)));
  printTable(
    [`${size} nodes with ${SERVICES_EACH} checked services each`, 'Figure'],
    [
      [`Join them all, ${WAVE} at a time`, figure(joined, 'ms')],
      ['Start them likewise, to all current', figure(started + current, 'ms')],
      ['Links of a node: fewest, median, most', [Math.min(...links), median(links), Math.max(...links)].join(', ')],
      ['Register them all, to seen everywhere', figure(loaded, 'ms')],
      ['CPU of each node, with its checks', figure(steady.cpu / size, '%')],
      ['Traffic of each node, with its checks', figure(steady.bytes / size, 'B/s')],
      ['Memory of each node', figure(memory, 'MiB')],
      ['Services that two watchers lost before any churn', removedWrongly],
      ['One more service, to seen everywhere', figure(added, 'ms')],
      ['`kill -9`, to gone everywhere', figure(crashed, 'ms')],
      ['Clean stop, to gone everywhere', figure(stopped, 'ms')],
      ['Asking every node once, which each time above includes', figure(await timed(allAgree), 'ms')],
    ],
  );
}
