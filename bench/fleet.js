// A fleet as people run one: a process for each node, joined by token, each with ten checked services, and some churn.
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Home, listening, serve } from '../test/support/cli.js';
import { eventually } from '../test/support/wait.js';
import { get, post } from './contenders/leyline.js';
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
const STEADY_MS = 20_000;
const ROUNDS = 3;

export async function fleet(size = '100') {
  const port = await listening(createServer((socket) => socket.destroy()));
  const nodes = [await serve()];
  const { token } = await nodes[0].json(['invite', '--uses', size]);
  progress(`joining ${size} nodes`);
  while (nodes.length < Number(size)) {
    const home = new Home();
    await home.json(['join', token, '--name', `host-${nodes.length}`]);
    nodes.push(await home.serve());
  }
  const checked = (name) => ({ name, port, check: { tcp: `127.0.0.1:${port}` } });
  const countAt = async (home) => (await get(home, '/v1/status')).json().services;
  let total = nodes.length * SERVICES_EACH;
  const allAgree = async () => {
    for (const home of nodes)
      await eventually(() => countAt(home).then(({ local, remote }) => local + remote === total), 120_000, 20);
  };
  const loaded = await timed(async () => {
    for (const home of nodes)
      await post(
        home,
        Array.from({ length: SERVICES_EACH }, (_, index) => checked(`app-${index}`)),
      );
    await allAgree();
  });

  progress('steady');
  await sleep(STEADY_MS / 2);
  const cpu = () => nodes.reduce((sum, { status }) => sum + cpuMs(status.pid), 0);
  const [cpuBefore, bytesBefore] = [cpu(), loopbackBytes()];
  await sleep(STEADY_MS);
  const steady = {
    cpu: (100 * (cpu() - cpuBefore)) / STEADY_MS,
    bytes: (1000 * (loopbackBytes() - bytesBefore)) / STEADY_MS,
  };
  const memory = median(nodes.map(({ status }) => residentMiB(status.pid)));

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
      ['Register them all, to seen everywhere', figure(loaded, 'ms')],
      ['CPU of each node, with its checks', figure(steady.cpu / size, '%')],
      ['Traffic of each node, with its checks', figure(steady.bytes / size, 'B/s')],
      ['Memory of each node', figure(memory, 'MiB')],
      ['One more service, to seen everywhere', figure(added, 'ms')],
      ['`kill -9`, to gone everywhere', figure(crashed, 'ms')],
      ['Clean stop, to gone everywhere', figure(stopped, 'ms')],
      ['Asking every node once, which each time above includes', figure(await timed(allAgree), 'ms')],
    ],
  );
}
