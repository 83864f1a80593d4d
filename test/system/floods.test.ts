// Strangers flood a node whose heap is capped. Through each flood, a new trusted peer must connect and sync.
import { connect } from 'node:net';
import { Home } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { peakMiB } from '../support/memory.js';
import { startOldPeer } from '../support/old-peer.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';

const HEAP_MIB = 128;
const RESIDENT_MIB = 300;
const SERVICES = 5000;
const SYNC = '/leyline/sync/1.0.0';
const hello = { kind: 'hello', run: '0'.repeat(32), running: true, time: Date.now(), credentials: 0 };
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

const floods = {
  'idle sockets': async ({ node }) => {
    const sockets = [];
    later(() => sockets.forEach((socket) => socket.destroy()));
    // A hundred at a time, or the kernel's own queue would drop most of them before the node saw any.
    while (sockets.length < 3000) {
      sockets.push(
        ...times(100, () =>
          connect(Number(node.listen.split(':')[1]), '127.0.0.1')
            .on('error', () => undefined)
            .resume(),
        ),
      );
      await eventually(() => sockets.filter(({ destroyed }) => !destroyed).length <= 256);
    }
    return sockets.length;
  },
  'fresh identities': ({ node, peer }) =>
    peer.ask('flood', node.address, { identities: 320, streams: 1, messages: [hello], protocol: SYNC, stay: true }),
  'wide queries, never read': ({ node, peer }) =>
    peer.ask('flood', node.address, {
      identities: 12,
      streams: 24,
      messages: times(50, () => ({ kind: 'query', query: {}, requestId: 'r' })),
      stay: true,
    }),
  'repeated digests, never read': ({ node, peer }) =>
    peer.ask('flood', node.address, {
      identities: 40,
      streams: 1,
      messages: [hello, ...times(500, () => ({ kind: 'digest', salt: 1, sums: [[node.key, [0]]] }))],
      protocol: SYNC,
      stay: true,
    }),
  'bad signatures': async ({ node, peer, trusted }) => {
    const forged = times(200, (index) => ({
      kind: 'advertisement',
      descriptor: { ...trusted.descriptor('forged'), name: `forged-${index}` },
    }));
    const opened = await peer.ask('flood', node.address, { identities: 10, streams: 16, messages: forged, stay: true });
    await eventually(async () => expect((await node.hidden('--name', 'forged')).join()).toContain('bad-signature'));
    expect(await node.names('--name', 'forged')).toEqual([]);
    return opened;
  },
};

async function cappedNode(heap) {
  const node = Object.assign(new Home(), { env: { NODE_OPTIONS: `--max-old-space-size=${heap}` } });
  await node.serve();
  await node.http('/v1/services', { method: 'POST', body: times(SERVICES, (index) => ({ name: `service-${index}` })) });
  return node;
}

async function trustedPeerSyncs(node) {
  const newcomer = new Home();
  await newcomer.register('newcomer');
  await Promise.all([node.allow({ key: (await newcomer.json(['keys', 'show'])).publicKey }), newcomer.allow(node)]);
  await newcomer.serve('--peer', node.address);
  expect(
    await newcomer.names('--provider', node.key, '--min', String(SERVICES), '--limit', '1', '--wait', '30s'),
  ).toHaveLength(1);
  expect(await node.names('--name', 'newcomer', '--wait', '30s')).toContain('newcomer');
}

test.each(Object.keys(floods))(
  '%s',
  async (name) => {
    const [node, peer, trusted] = [await cappedNode(HEAP_MIB), await startOldPeer(), new Signer()];
    await node.allow(trusted);
    const [opened] = await Promise.all([floods[name]({ node, peer, trusted }), trustedPeerSyncs(node)]);
    await trustedPeerSyncs(node);
    const logLines = node.node.stderr.split('\n').length - 1;
    process.stderr.write(`${name}: ${opened} opened, peak ${peakMiB(node)} MiB, ${logLines} log lines\n`);
    expect(opened).toBeGreaterThan(10);
    expect(peakMiB(node)).toBeLessThan(RESIDENT_MIB);
    expect(logLines).toBeLessThan(500);
    expect((await node.json(['trust', 'pending'])).length).toBeLessThanOrEqual(256);
  },
  180_000,
);

test('a trusted provider past its quota', async () => {
  const [node, peer] = [await cappedNode(256), await startOldPeer()];
  await node.allow(peer);
  const metadata = Object.fromEntries(times(15, (key) => [key, 'x'.repeat(4096)]));
  for (let round = 0; round < 40; round++)
    await peer.advertise(node.address, ...times(100, () => peer.signer.descriptor('large', { metadata })));
  await trustedPeerSyncs(node);
  process.stderr.write(
    `past its quota: ${(await node.json(['status'])).services.remote} of 4000 held, peak ${peakMiB(node)} MiB\n`,
  );
  expect(await node.hidden('--provider', peer.key, '--limit', '1')).toContain('over-quota large');
  expect(peakMiB(node)).toBeLessThan(2 * RESIDENT_MIB);
}, 180_000);
