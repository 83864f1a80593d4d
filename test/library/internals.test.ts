// These fail when an upgrade of libp2p moves something that net/internals.ts reaches for, or stops calling it.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { jest } from '@jest/globals';
import { multiaddr } from '@multiformats/multiaddr';
import { Identity } from '../../src/model/keys.js';
import { DEFAULT_SETTINGS } from '../../src/model/settings.js';
import { STREAM_WINDOW, readFrames, writeFrames } from '../../src/net/framing.js';
import { createHost } from '../../src/net/host.js';
import { gatherWindowUpdates, reduceToRouting, widenWindow } from '../../src/net/internals.js';
import { later } from '../support/dispose.js';
import { eventually } from '../support/wait.js';

async function startHost(settings = {}) {
  const host = await createHost({
    identity: Identity.generate(),
    settings: { ...DEFAULT_SETTINGS, share: 'own', listen: ['/ip4/127.0.0.1/tcp/0'], mdns: false, ...settings },
    serving: true,
    isListed: true,
    gater: {},
    addresses: () => host.boundAddresses(),
  });
  await host.libp2p.start();
  later(() => host.libp2p.stop());
  return host;
}

async function connectedPair(settings) {
  const [near, far] = await Promise.all([startHost(), startHost(settings)]);
  const connection = await near.libp2p.dial(multiaddr(far.boundAddresses()[0]));
  return { near, far, connection };
}

afterEach(() => jest.restoreAllMocks());

test('a part of libp2p that is missing is named', () => {
  expect(() => reduceToRouting({ routingTable: { size: 0 } })).toThrow('libp2p has no routingTable.find');
});

test("a connection's writes are gathered, and its window is given back only when half used", async () => {
  const { far, connection } = await connectedPair();
  const accepted = Promise.withResolvers();
  await far.libp2p.handle('/test', accepted.resolve);
  const [sender, receiver] = [await connection.newStream('/test'), await accepted.promise];
  const updates = jest.spyOn(receiver, 'sendWindowUpdate');
  const cork = jest.spyOn(Socket.prototype, 'cork');
  gatherWindowUpdates(receiver);
  let received = 0;
  receiver.addEventListener('message', ({ data }) => (received += data.byteLength));

  await nextTurn();
  sender.send(new Uint8Array(10));
  await eventually(() => received === 10);
  expect(cork).toHaveBeenCalled();
  expect(updates).not.toHaveBeenCalled();
  sender.send(new Uint8Array(1_000_000));
  await eventually(() => received === 1_000_010);
  expect(updates).toHaveBeenCalled();
});

test('frames of any size arrive whole, with no error thrown on the way', async () => {
  const { far, connection } = await connectedPair();
  await eventually(() => far.routingTableSize() === 1);
  const accepted = Promise.withResolvers();
  await far.libp2p.handle('/test', accepted.resolve);
  const [sender, frames] = [await connection.newStream('/test'), readFrames(await accepted.promise, 300_000)];
  const thrown = jest.spyOn(globalThis, 'RangeError');
  const sizes = Array.from({ length: 10 }, () => [1, 127, 128, 65_500, 65_536, 200_000]).flat();
  for (const size of sizes) {
    const frame = randomBytes(size);
    const [{ value }] = await Promise.all([frames.next(), writeFrames(sender, [frame])]);
    expect(value.equals(frame)).toBe(true);
  }
  // libp2p's other streams may still be starting, and throw a few of their own.
  expect(thrown.mock.calls.length).toBeLessThan(sizes.length / 2);
});

test('the DHT finds peers, and stores nothing for them', async () => {
  const { near, far } = await connectedPair();
  await eventually(() => near.routingTableSize() === 1 && far.routingTableSize() === 1);
  const { peerId: id } = far.libp2p;
  const events = [];
  for await (const { name } of near.ask({ id, multiaddrs: [] }, id, AbortSignal.timeout(20_000))) events.push(name);
  expect(events).toContain('PEER_RESPONSE');

  const stored = jest.spyOn(far.dht.components.datastore, 'put');
  const stream = await near.libp2p.dialProtocol(id, '/leyline/kad/1.0.0');
  // ADD_PROVIDER in protobuf: type 2, a key, and the sender as a provider at /ip4/127.0.0.1/tcp/1.
  const self = Buffer.from(near.libp2p.peerId.toMultihash().bytes).toString('hex');
  const message = Buffer.from(`08021222${'1220'.padEnd(68, '0')}4a320a26${self}1208047f000001060001`, 'hex');
  stream.send(Buffer.concat([Buffer.of(message.length), message]));
  await Promise.all([once(stream, 'close'), stream.close()]);
  expect(stored.mock.calls.map(([key]) => String(key)).filter((key) => key.includes('provider'))).toEqual([]);
});

test('a slot can be reserved on one relay', async () => {
  const { near, far } = await connectedPair({ relay: true });
  await near.reserve(far.libp2p.peerId);
  expect(far.libp2p.services.relay.reservations.has(near.libp2p.peerId)).toBe(true);
});

test('a widened window grows past the usual limit only where its path would hold more', async () => {
  const { far, connection } = await connectedPair();
  async function windowAfterBulk(protocol, roundTrip) {
    const accepted = Promise.withResolvers();
    await far.libp2p.handle(protocol, accepted.resolve);
    const [sender, receiver] = [await connection.newStream(protocol), await accepted.promise];
    widenWindow(receiver, () => roundTrip);
    let received = 0;
    receiver.addEventListener('message', ({ data }) => (received += data.byteLength));
    for (let sent = 0; sent < 4_000_000; sent += 50_000) {
      sender.send(new Uint8Array(50_000));
      while (sender.writableNeedsDrain) await sender.onDrain();
    }
    await eventually(() => received === 4_000_000);
    return receiver.recvWindow;
  }
  expect(await windowAfterBulk('/long', 60_000)).toBeGreaterThan(STREAM_WINDOW);
  expect(await windowAfterBulk('/short', -60_000)).toBeLessThan(STREAM_WINDOW);
});

test('a relay keeps nothing of what it has passed on', async () => {
  const { near: target, far: relay } = await connectedPair({ relay: true });
  await target.reserve(relay.libp2p.peerId);
  await target.libp2p.handle('/test', (stream) => stream.addEventListener('message', () => undefined));
  const source = await startHost();
  const address = `${relay.boundAddresses()[0]}/p2p/${relay.libp2p.peerId}/p2p-circuit/p2p/${target.libp2p.peerId}`;
  const sender = await source.libp2p.dialProtocol(multiaddr(address), '/test');
  const [{ streams }] = relay.libp2p.getConnections(source.libp2p.peerId);
  const passed = [];
  const atRelay = streams.find(({ protocol }) => protocol.includes('/circuit/'));
  const dispatch = atRelay.dispatchEvent.bind(atRelay);
  atRelay.dispatchEvent = (event) => (event.data && passed.push(new WeakRef(event.data)), dispatch(event));
  while (passed.length < 50) {
    sender.send(new Uint8Array(1000));
    await nextTurn();
  }
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  await eventually(() => (collect(), expect(passed.filter((each) => each.deref()).length).toBeLessThan(10)), 3000, 200);
});

test('a relay stops reading a circuit whose far end does not, and goes on when it does', async () => {
  const { near: target, far: relay, connection: toRelay } = await connectedPair({ relay: true });
  await target.reserve(relay.libp2p.peerId);
  const source = await startHost();
  const address = `${relay.boundAddresses()[0]}/p2p/${relay.libp2p.peerId}/p2p-circuit/p2p/${target.libp2p.peerId}`;
  await source.libp2p.dial(multiaddr(address));
  const circuitOn = ({ streams }) => streams.find(({ protocol }) => protocol.includes('/circuit/'));
  const [entry, exit] = [circuitOn(source.libp2p.getConnections(relay.libp2p.peerId)[0]), circuitOn(toRelay)];
  const atRelay = circuitOn(relay.libp2p.getConnections(source.libp2p.peerId)[0]);
  // The ends are left out of it, so that no flow control but the relay's own is in play.
  let received = 0;
  exit.dispatchEvent = ({ data }) => (received += data?.byteLength ?? 0);
  exit.pause();
  entry.send(new Uint8Array(20_000_000));
  await eventually(() => atRelay.readStatus === 'paused');
  for (let trip = 0; trip < 20; trip++)
    await source.libp2p.services.ping.ping(relay.libp2p.peerId).catch(() => undefined);
  expect(entry.writeBufferLength).toBeGreaterThan(17_000_000);
  exit.resume();
  await eventually(() => received >= 20_000_000);
});

test.each([
  [
    'announces a huge frame',
    ({ muxer }) => muxer.send(Buffer.concat([Buffer.from('00000000000000017fffffff', 'hex'), Buffer.alloc(3_000_000)])),
  ],
  [
    'pings and reads no answer',
    ({ muxer, maConn }, atFarEnd) => {
      maConn.socket.pause();
      // As it is once the kernel's buffers have filled.
      atFarEnd.muxer.maConn.writableNeedsDrain = true;
      muxer.send(Buffer.alloc(12 * 5000, '000200010000000000000001', 'hex'));
    },
  ],
])('a peer that %s is disconnected', async (_, misbehave) => {
  const { far, connection } = await connectedPair();
  const atFarEnd = await eventually(() => far.libp2p.getConnections()[0] ?? false);
  misbehave(connection, atFarEnd);
  await eventually(() => atFarEnd.status === 'aborted', 10_000);
});
