// Real nodes whose clocks and timers jump together, so that days pass in seconds.
import { readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Home, ROOT, file } from '../support/cli.js';
import { startOldPeer } from '../support/old-peer.js';
import { eventually } from '../support/wait.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const STEP = 40 * MINUTE;
/** Time for every node to hear of a jump before it happens. */
const NOTICE = 20;

class Warp {
  #file = file('warp', { at: 0, offset: 0 });
  #offset = 0;
  nodes = [];

  home() {
    const preload = JSON.stringify(join(ROOT, 'test/programs/warped-clock.cjs'));
    const env = { WARP_FILE: this.#file, NODE_OPTIONS: `--expose-gc --require ${preload}` };
    return Object.assign(new Home(), { env });
  }

  async serve(...args) {
    const node = await this.home().serve(...args);
    this.nodes.push(node);
    return node;
  }

  async kill(node) {
    this.nodes = this.nodes.filter((each) => each !== node);
    await node.node.kill();
  }

  async pass(time) {
    for (let passed = 0; passed < time; passed += STEP) await this.#jump(STEP);
  }

  /** What each node holds, after a collection. */
  async measure() {
    const report = file('report', '');
    await this.#jump(0, report);
    const reportOf = ({ status, path }) => ({
      ...JSON.parse(readFileSync(`${report}.${status.pid}`, 'utf8')),
      journal: statSync(join(path, 'state/journal')).size,
    });
    return eventually(() => this.nodes.map(reportOf));
  }

  async #jump(time, report) {
    this.#offset += time;
    writeFileSync(`${this.#file}.next`, JSON.stringify({ at: Date.now() + NOTICE, offset: this.#offset, report }));
    renameSync(`${this.#file}.next`, this.#file);
    for (const { node } of this.nodes) node.child.kill('SIGWINCH');
    await sleep(NOTICE + 5);
    // Each waits for its peers to answer, so that no node falls a step behind.
    await Promise.all(this.nodes.map((node) => node.http('/v1/call/peers', { method: 'POST', body: {} })));
  }
}

const UNDIALLABLE = ['--announce', '127.0.0.1:1'];
const circuitOf = async (node) => (await node.json(['status'])).multiaddrs.find((each) => each.includes('circuit'));

test('after more than an hour, a hub still leads to a provider that is connected to it, and not to a dead one', async () => {
  const [warp, asker] = [new Warp(), await startOldPeer()];
  const hub = await warp.serve();
  const [provider, dead] = [await warp.serve('--peer', hub.address), await warp.serve('--peer', hub.address)];
  await provider.register('api', '--ttl', '1d');
  // A FIND_NODE message in protobuf: type 4, and the peer ID as the key.
  const hubKnows = async ({ key }) =>
    (await asker.ask('firstFrame', hub.address, `2a08041226002408011220${key}`, '/leyline/kad/1.0.0')).includes(key);
  await eventually(() => hubKnows(dead));
  await warp.kill(dead);
  await warp.pass(2 * HOUR);
  expect(await warp.home().names('--peer', hub.address, '--trust', provider.key, '--wait', '8s')).toEqual(['api']);
  await eventually(async () => expect(await hubKnows(dead)).toBe(false));
});

test('a slot on a relay is given up when its renewal is refused, and taken again when it can be', async () => {
  const warp = new Warp();
  const relay = await warp.serve('--relay');
  const hidden = await warp.serve('--peer', relay.address, ...UNDIALLABLE);
  await relay.allow(hidden);
  await eventually(async () => expect(await circuitOf(hidden)).toBeDefined());
  await relay.json(['trust', 'remove', hidden.key]);
  await warp.pass(4 * HOUR);
  await eventually(async () => expect(await circuitOf(hidden)).toBeUndefined(), 5000);
  await relay.allow(hidden);
  await eventually(async () => expect(await circuitOf(hidden)).toBeDefined());
});

test('in a week a fleet drops no service, stays reachable through its relay and the DHT, and does not grow', async () => {
  const warp = new Warp();
  const hub = await warp.serve('--relay', '--share', 'own');
  const [hidden, consumer] = [await warp.serve(...UNDIALLABLE), await warp.serve()];
  const outsider = await warp.serve('--peer', hub.address);
  const laptop = warp.home();
  for (const member of [hidden, consumer, laptop]) await member.join(hub);
  await outsider.register('outside', '--ttl', '4h');
  await hidden.register(
    'steady',
    '--ttl',
    '4h',
    '--check-tcp',
    hub.listen,
    '--check-timeout',
    '10m',
    '--check-fails',
    '3',
  );
  await hub.register('brief');
  const watcher = await consumer.watch('--name', 'steady');
  await watcher.sees('added', 'steady');
  const circuit = await eventually(async () => (await circuitOf(hidden)) ?? false);

  const days = [];
  for (let day = 1; day <= 7; day++) {
    for (let shift = 0; shift < 4; shift++) {
      const jobs = Array.from({ length: 50 }, (_, index) => ({ name: 'job', instance: `${day}-${shift}-${index}` }));
      await hidden.http('/v1/services', { method: 'POST', body: jobs });
      await hidden.http('/v1/call/unregister', { method: 'POST', body: { service: 'job' } });
      await warp.pass(6 * HOUR);
    }
    await eventually(async () => expect(await consumer.names()).toEqual(['brief', 'steady']));
    expect(await laptop.names('--peer', circuit, '--name', 'steady')).toEqual(['steady']);
    const found = await warp.home().names('--peer', hub.address, '--trust', outsider.key, '--wait', '8s');
    expect(found).toEqual(['outside']);
    days.push(await warp.measure());
  }

  expect(watcher.lines.filter(({ type }) => type === 'removed')).toEqual([]);
  for (const [index, last] of days.at(-1).entries()) {
    const [second, kib] = [days[1][index], (bytes) => Math.round(bytes / 1024)];
    process.stderr.write(`node ${index}: ${days.map((day) => Object.values(day[index]).join('/'))}\n`);
    expect(kib(last.bytes - second.bytes)).toBeLessThan(3000);
    expect(last.timers).toBeLessThan(second.timers + 20);
    expect(last.handles).toBeLessThan(second.handles + 20);
    expect(kib(last.journal)).toBeLessThan(600);
  }
}, 300_000);
