// The costliest queries, records and readers that the limits allow, against a node whose heap is capped. Through each,
// the node must go on answering, and a peer that follows it must see no change.
import { statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Home, serve } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { peakMiB } from '../support/memory.js';
import { startOldPeer } from '../support/old-peer.js';
import { eventually } from '../support/wait.js';

const SERVICES = 20_000;
const RESIDENT_MIB = 600;
const LONG = 300_000;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

/** Each matches every tag. */
const OVERLAPPING = times(128, (index) => `${'*'.repeat(1 + (index % 64))}${index < 64 ? 't' : 'te'}*`);
/** Each passes over the whole of every tag, and matches none. */
const FRUITLESS = times(128, (index) => `*t*e*a*m*${index}!*`);

async function cappedNode(heap) {
  const node = Object.assign(new Home(), { env: { NODE_OPTIONS: `--max-old-space-size=${heap}` } });
  return node.serve('--http', '127.0.0.1:0');
}

async function register(node, count, tags) {
  const body = times(count, (index) => ({
    name: `service-${index}`,
    description: 'Answers questions about the weather',
    tags: times(tags, (tag) => `team-${index}-${tag}`),
    url: `http://10.0.${index >> 8}.${index & 255}`,
    ttl: '1h',
  }));
  expect((await node.http('/v1/services', { method: 'POST', body })).status).toBe(200);
}

/** Sends requests on connections of their own, and never reads the answers. */
function ask(node, count, path, { pipelined = 1, overTcp = true } = {}) {
  const [host, port] = node.status.http.split(':');
  const sockets = times(count, () => (overTcp ? connect(port, host) : connect(node.status.socket)));
  const hangUp = () => sockets.forEach((socket) => socket.destroy());
  later(hangUp);
  const request = `GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`;
  for (const socket of sockets) socket.on('error', () => undefined).write(request.repeat(pipelined));
  return hangUp;
}

const metric = async (node, name) =>
  Number((await node.http('/metrics')).text().split(`\nleyline_${name} `)[1].split('\n')[0]);

/** Hands a node records over a link, as a member's node would. */
async function push(peer, node, records) {
  const hello = { kind: 'hello', run: '0'.repeat(32), running: false, time: Date.now(), credentials: 0 };
  for (let start = 0; start < records.length; start += 1000) {
    const frames = times(10, (index) => ({
      kind: 'records',
      records: records.slice(start + 100 * index, start + 100 * (index + 1)),
    }));
    await peer.ask('converse', node.address, [hello, ...frames, { kind: 'barrier' }], 'ack');
  }
}

/** Runs an ordeal while a peer follows the node and a client asks it for one service, and reports how they fared. */
async function endure(title, node, ordeal) {
  const peer = await serve('--peer', node.address);
  const [{ id }] = await Promise.all([node.register('canary'), peer.allow(node), node.allow(peer)]);
  await peer.names('--name', 'canary', '--min', '1', '--wait', '60s');
  const watcher = await peer.watch('--name', 'canary');
  await node.http('/metrics');
  const waits = [];
  let isOver = false;
  const asking = (async () => {
    for (; !isOver; await sleep(100)) {
      const began = performance.now();
      expect((await node.http(`/v1/services?id=${id}&limit=${waits.length + 1}`)).json()).toHaveLength(1);
      waits.push(performance.now() - began);
    }
  })();
  await Promise.all([ordeal(peer).finally(() => (isOver = true)), asking]);
  const [median, longest] = [0.5, 1].map((share) => Math.round(quantile(waits, share)));
  process.stderr.write(`${title}: peak ${peakMiB(node)} MiB; lookups took ${median} ms, at most ${longest}\n`);

  expect(watcher.lines.map(({ type }) => type)).toEqual(['added', 'synced']);
  await peer.names('--provider', node.key, '--min', String(SERVICES + 1), '--limit', '1', '--wait', '60s');
  expect(peakMiB(node)).toBeLessThan(RESIDENT_MIB);
}

test(
  "a stranger's query of 128 overlapping wildcards is answered, on a 128 MiB heap",
  async () => {
    const [node, stranger] = [await cappedNode(128), await startOldPeer()];
    await register(node, 5000, 3);
    expect(await stranger.query(node.address, { tags: OVERLAPPING })).toHaveLength(5000);
    expect(await node.names('--name', 'service-4999')).toEqual(['service-4999']);
  },
  LONG,
);

test(
  '1,000 watchers that stop reading while 20,000 services arrive share one budget',
  async () => {
    const node = await cappedNode(256);
    ask(node, 1000, '/v1/watch', { overTcp: false });
    await eventually(async () => expect(await metric(node, 'watchers')).toBe(1000));
    await endure('stalled watchers', node, () => register(node, SERVICES, 3));
  },
  LONG,
);

test(
  'a member fills its quota with the costliest records, and then come the costliest queries and readers',
  async () => {
    const [node, member, stranger] = [await cappedNode(256), await startOldPeer(), await startOldPeer()];
    await Promise.all([register(node, SERVICES, 8), node.allow(member)]);
    const costly = times(5000, (index) =>
      member.signer.descriptor('costly', {
        tags: times(32, (tag) => `team-${index >> 1}/${tag}`),
        metadata: Object.fromEntries(times(64, (key) => [`${index}-${key}`, ''])),
      }),
    );
    await endure('records, queries and readers', node, async () => {
      await push(member, node, costly);
      expect(await node.hidden('--provider', member.key)).toContain('over-quota costly');

      const lookups = await metric(node, 'lookups_total');
      const fruitless = `tag=${FRUITLESS.join()}`;
      const hangUps = [
        ask(node, 100, `/v1/services?${fruitless}`),
        ask(node, 100, `/v1/services?tag=${OVERLAPPING.join()}`),
        ask(node, 50, '/v1/services?text=weather'),
        ask(node, 100, '/v1/services', { pipelined: 10 }),
        ask(node, 100, '/v1/prometheus'),
        ask(node, 200, '/v1/watch', { overTcp: false }),
        ask(node, 800, `/v1/watch?${fruitless}`, { overTcp: false }),
      ];
      const messages = times(4, () => ({ kind: 'query', query: { tags: FRUITLESS }, requestId: 'r' }));
      await stranger.ask('flood', node.address, { identities: 4, streams: 16, messages, stay: true });
      await eventually(
        async () => expect(await metric(node, 'lookups_total')).toBeGreaterThan(lookups + 1450),
        60_000,
        500,
      );
      // Long scans queue in order, so this one ends only after the plain ones above.
      expect(await node.names('--meta', 'absent')).toEqual([]);
      for (const hangUp of hangUps) hangUp();
      await eventually(async () => expect(await metric(node, 'watchers')).toBe(0), 60_000, 500);
    });
    process.stderr.write(
      `${(await node.json(['status'])).services.remote} of ${costly.length} records fit the quota\n`,
    );
  },
  LONG,
);

test(
  "withdrawals dated far ahead are not kept, and the rest leave the journal with their provider's trust",
  async () => {
    const [node, member] = [await serve(), await startOldPeer()];
    await node.allow(member);
    const journalKiB = () => statSync(join(node.path, 'state/journal')).size / 1024;
    const withdrawals = (first, at) =>
      times(3000, (index) => {
        const id = (first + index).toString(16).padStart(32, '0');
        return member.signer.sign({ kind: 'withdrawal', provider: member.key, id, at, until: 7e15, reason: 'drained' });
      });
    await push(member, node, withdrawals(0, 6e15));
    await node.register('flush');
    expect(journalKiB()).toBeLessThan(100);

    await push(member, node, withdrawals(3000, Date.now()));
    await eventually(() => expect(journalKiB()).toBeGreaterThan(1000));
    await node.json(['trust', 'block', member.key]);
    await eventually(() => expect(journalKiB()).toBeLessThan(600));
  },
  LONG,
);
