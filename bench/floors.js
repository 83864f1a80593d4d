// What Node itself takes for the measures that leyline misses: each does the least that the job allows.
import { sign } from 'node:crypto';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Home, Process, file, httpRequest } from '../test/support/cli.js';
import { disposeAll } from '../test/support/dispose.js';
import { Signer } from '../test/support/signer.js';
import { forwardingFloors } from './connect.js';
import {
  bareChecks,
  cpuMs,
  dice,
  figure,
  medianOf,
  printTable,
  processTimes,
  requestRate,
  residentMiB,
  timed,
} from './measure.js';

const RECORD = 'x'.repeat(600);
const IDLE_MS = 10_000;
const FORWARDING_SECONDS = 2;
const host = '127.0.0.1';

async function bareNode(...args) {
  const node = new Process([process.execPath, join(import.meta.dirname, 'bare-node.js'), ...args]);
  return { pid: node.child.pid, ...(await node.until(({ lines }) => lines[0])) };
}

async function propagation(others, rounds) {
  const receivers = await Promise.all(Array.from({ length: others }, () => bareNode()));
  const { http: port } = await bareNode(file('journal', ''), ...receivers.map(({ tcp }) => String(tcp)));
  const responses = await Promise.all(
    receivers.map(({ http }) => once(get({ host, port: http, path: '/watch' }), 'response')),
  );
  const watches = responses.map(([response]) => response.on('error', () => undefined).resume());
  const agent = new Agent({ keepAlive: true });
  const time = await medianOf(rounds, async () => {
    await sleep(20 + dice.below(100));
    const seen = watches.map((watch) => once(watch, 'data'));
    return timed(() => Promise.all([httpRequest({ host, port, method: 'POST', body: RECORD, agent }), ...seen]));
  });
  await disposeAll();
  return time;
}

/** Each pings its two neighbours in a ring. */
async function idleCpu(size) {
  const ring = await Promise.all(Array.from({ length: size }, () => bareNode()));
  for (const [index, { http: port }] of ring.entries())
    await httpRequest({ host, port, path: `/ping/${ring.at(index - 1).tcp}/${ring[(index + 1) % size].tcp}` });
  await sleep(2000);
  const cpu = () => ring.reduce((sum, { pid }) => sum + cpuMs(pid), 0);
  const before = cpu();
  await sleep(IDLE_MS);
  const percent = (100 * (cpu() - before)) / size / IDLE_MS;
  await disposeAll();
  return percent;
}

async function socketScript() {
  const { socket } = (await new Home().serve()).status;
  const script = `require('net').connect(process.argv[2]).on('data', (bytes) => process.stdout.write(bytes)).write('GET /v1/services HTTP/1.0\\r\\n\\r\\n');`;
  const [bare, empty] = processTimes([
    [process.execPath, file('ask.cjs', script), socket],
    [process.execPath, '-e', '0'],
  ]);
  return `${figure(bare, 'ms')}, ${(bare / empty).toFixed(2)}× \`node -e 0\``;
}

export async function floors() {
  const { secret } = new Signer();
  const signing = await timed(() => Array.from({ length: 10_000 }, () => sign(null, Buffer.from(RECORD), secret)));
  const rows = [
    ['A synced write, a signature, and a check on 2 others', figure(await propagation(2, 60), 'ms')],
    ['The same on 15 others', figure(await propagation(15, 30), 'ms')],
    ['Idle CPU of each of 16 that ping two others', figure(await idleCpu(16), '%')],
    ['10,000 signatures made, on one core', figure(signing, 'ms')],
    ['10,000 signatures checked, on every core', figure(await bareChecks(10_000), 'ms')],
    ['A script that prints what the socket says', await socketScript()],
  ];
  const { http, pid } = await bareNode();
  rows.push(
    ['Fixed answers a second from `node:http`', figure(await requestRate(`http://${host}:${http}`, ['/']))],
    ['Memory of that server afterwards, holding nothing', figure(residentMiB(pid), 'MiB')],
  );
  await disposeAll();
  rows.push(...(await forwardingFloors(FORWARDING_SECONDS)));
  printTable(['Bare Node', 'Figure'], rows);
}
