// `connect` beside `consul connect proxy` at both ends, over loopback. The argument is the seconds for each figure.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { connect as dial } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { forwarded } from '../test/support/calls.js';
import { Process, ROOT, file, freePort, httpRequest } from '../test/support/cli.js';
import { disposeAll, temporaryDirectory } from '../test/support/dispose.js';
import { eventually } from '../test/support/wait.js';
import { consul } from './contenders/consul.js';
import { preparedHomes } from '../test/support/prepared-homes.js';
import { figure, onPath, printTable, progress } from './measure.js';

const DELAY_EACH_WAY = 30;
const NEAR_TITLES = ['New connections a second', 'Requests a second', 'Bulk, MB/s'];
const run = async (program, ...args) => (await promisify(execFile)(program, args.map(String))).stdout;

async function accepting(port) {
  await eventually(async () => {
    const socket = dial(port, '127.0.0.1');
    await once(socket, 'connect').finally(() => socket.destroy());
  });
  return port;
}

async function startBackends() {
  const [web, bulk, directory] = [await freePort(), await freePort(), temporaryDirectory()];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (each) => `${each}_temp_path ${directory};`,
  );
  const config = `daemon off; master_process off; pid ${directory}/pid; events { worker_connections 4096; }
    http { access_log off; keepalive_requests 100000000; ${temporary.join(' ')}
      server { listen 127.0.0.1:${web}; location / { return 200 "ok"; } } }`;
  new Process(['nginx', '-e', 'stderr', '-c', file('nginx.conf', config)]);
  await new Process(['iperf3', '-s', '--forceflush', '-B', '127.0.0.1', '-p', String(bulk)]).until(
    ({ stdout }) => stdout,
  );
  return { web: await accepting(web), bulk };
}

/** A port that leads to another, with the delay of a long path. */
async function delayed(target) {
  const port = await freePort();
  const args = [port, target, DELAY_EACH_WAY].map(String);
  await new Process([process.execPath, join(ROOT, 'bench/delaying-proxy.js'), ...args]).until(({ stdout }) => stdout);
  return port;
}

/** Each contender starts its two ends, and gives the local port that leads to each backend. */
async function throughLeyline(backends, { isFar, withNode }) {
  const [provider, caller] = await preparedHomes(2);
  const address = isFar ? `127.0.0.1:${await delayed(provider.listen.split(':')[1])}` : provider.listen;
  await provider.serve('--announce', address);
  // An address that leads nowhere keeps the provider from dialling back by a shorter way.
  if (withNode) await caller.serve('--peer', address, '--announce', `127.0.0.1:${await freePort()}`);
  else caller.env = { LEYLINE_PEER: address };
  const ports = {};
  for (const [name, port] of Object.entries(backends)) {
    await provider.register(name, '--expose', String(port), '--allow', caller.key);
    ports[name] = (await forwarded(caller, name, '--wait', '10s')).port;
  }
  return ports;
}

async function throughBareNode(backends, { withNode }) {
  async function start(...args) {
    const forwarder = new Process([process.execPath, join(ROOT, 'bench/bare-forwarder.js'), ...args]);
    return (await forwarder.until(({ lines }) => lines[0])).at;
  }
  const ports = {};
  for (const [name, port] of Object.entries(backends)) {
    const back = await start('back', String(port));
    const next = withNode ? [await start('middle', back, join(temporaryDirectory(), 'socket'))] : [back, 'sealed'];
    ports[name] = await start('front', ...next);
  }
  return ports;
}

async function throughConsul(backends, { isFar }) {
  const env = { CHECKPOINT_DISABLE: '1' };
  const api = (path, body) => httpRequest({ host: '127.0.0.1', port: 8500, path, body, method: body ? 'PUT' : 'GET' });
  const proxy = (...args) => new Process(['consul', 'connect', 'proxy', '-log-level', 'err', ...args], { env });
  new Process(['consul', 'agent', '-dev', '-log-level', 'err', '-hcl', 'disable_update_check = true'], { env });
  await eventually(async () => (await api('/v1/agent/connect/ca/roots')).json().Roots.length > 0, 60_000);
  const ports = {};
  for (const [name, backend] of Object.entries(backends)) {
    const inbound = await freePort();
    proxy('-service', name, '-service-addr', `127.0.0.1:${backend}`, '-listen', `127.0.0.1:${inbound}`);
    await accepting(inbound);
    const Port = isFar ? await delayed(inbound) : inbound;
    const Proxy = { DestinationServiceName: name };
    await api('/v1/agent/service/register', {
      Name: `${name}-proxy`,
      Kind: 'connect-proxy',
      Address: '127.0.0.1',
      Port,
      Proxy,
    });
    ports[name] = await freePort();
  }
  proxy('-service', 'caller', ...Object.entries(ports).flatMap(([name, port]) => ['-upstream', `${name}:${port}`]));
  await eventually(() => httpRequest({ host: '127.0.0.1', port: ports.web }), 60_000);
  return ports;
}

async function requests(port, seconds, ...options) {
  const report = await run('wrk', '-t1', `-d${seconds}s`, ...options, `http://127.0.0.1:${port}/`);
  if (/Non-2xx|Socket errors/.test(report)) throw new Error(`requests failed:\n${report}`);
  return Number(/Requests\/sec:\s+([\d.]+)/.exec(report)[1]);
}

async function megabytes(port, seconds) {
  const { end } = JSON.parse(await run('iperf3', '-J', '-c', '127.0.0.1', '-p', port, '-t', seconds, '-O', 1));
  return end.sum_received.bits_per_second / 8e6;
}

async function measureNear(through, options, seconds) {
  const near = await through(await startBackends(), options);
  await requests(near.web, 1, '-c8', '-H', 'Connection: close');
  const figures = [
    await requests(near.web, seconds, '-c8', '-H', 'Connection: close'),
    await requests(near.web, seconds, '-c16'),
    await megabytes(near.bulk, seconds),
  ];
  await disposeAll();
  return figures;
}

async function measure(through, options, seconds) {
  const figures = await measureNear(through, options, seconds);
  const far = await through(await startBackends(), { ...options, isFar: true });
  figures.push(await megabytes(far.bulk, seconds));
  await disposeAll();
  return figures;
}

/** Rows for `floors`. */
export async function forwardingFloors(seconds) {
  if (!['iperf3', 'nginx', 'wrk'].every(onPath)) return [['Forwarding', 'needs iperf3, nginx and wrk']];
  const rows = [];
  for (const [processes, withNode] of Object.entries({ three: true, two: false })) {
    const figures = await measureNear(throughBareNode, { withNode }, seconds);
    rows.push(...NEAR_TITLES.map((title, row) => [`${title}, through ${processes} processes`, figure(figures[row])]));
  }
  return rows;
}

export async function connect(seconds = 5) {
  const missing = ['consul', 'iperf3', 'nginx', 'wrk'].filter((program) => !onPath(program));
  if (missing.length > 0) return progress(`Left out connect, which needs ${missing.join(', ')} on the PATH.`);
  progress(`connect: ${consul.version()}`);
  const theirs = await measure(throughConsul, {}, seconds);
  progress('connect: leyline');
  const withNode = await measure(throughLeyline, { withNode: true }, seconds);
  const alone = await measure(throughLeyline, { withNode: false }, seconds);
  const titles = [...NEAR_TITLES, `Bulk at a ${2 * DELAY_EACH_WAY} ms round trip, MB/s`];
  const beside = (ours, row) => `${figure(ours[row])} (${figure(ours[row] / theirs[row])}×)`;
  printTable(
    ['connect --listen', 'Through a running node', 'With no node', 'consul connect proxy'],
    titles.map((title, row) => [title, beside(withNode, row), beside(alone, row), figure(theirs[row])]),
  );
}
