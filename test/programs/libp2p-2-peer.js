// A peer on js-libp2p 2 that does what it is told over IPC. By default it behaves as the original Leyline does: it
// speaks only /leyline/discovery/1.0.0, answers with one result of at most 100 services, and hangs up on a peer that
// sends more than 30 frames in a minute.
import { noise } from 'libp2p-2-noise';
import { yamux } from 'libp2p-2-yamux';
import { identify } from 'libp2p-2-identify';
import { tcp } from 'libp2p-2-tcp';
import { multiaddr } from 'libp2p-2-multiaddr';
import { privateKeyFromRaw } from '@libp2p/crypto/keys';
import * as lp from 'libp2p-2-length-prefixed';
import { createLibp2p } from 'libp2p-2';

const DISCOVERY = '/leyline/discovery/1.0.0';
const [privateKey] = process.argv.slice(2);
const create = (key, listen = []) =>
  createLibp2p({
    privateKey: key && privateKeyFromRaw(Buffer.from(key, 'hex')),
    addresses: { listen },
    transports: [tcp()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    services: { identify: identify() },
  });
const node = await create(privateKey, ['/ip4/127.0.0.1/tcp/0']);
const encode = (messages) => messages.map((message) => lp.encode.single(Buffer.from(JSON.stringify(message))));
const parse = (frame) => JSON.parse(Buffer.from(frame.subarray()));
const received = [];
let services = [];

async function* respond(source) {
  for await (const frame of lp.decode(source)) {
    const message = parse(frame);
    if (received.push(message) > 30) return;
    if (message.kind !== 'query') continue;
    const { tags, name } = message.query;
    const found = services.filter(
      (each) => (!tags?.length || each.tags.some((tag) => tags.includes(tag))) && (!name || each.name.includes(name)),
    );
    const result = {
      services: found.slice(0, Math.min(100, message.query.limit ?? 100)),
      responderId: node.peerId.toString(),
      timestamp: Date.now(),
    };
    yield* encode([{ kind: 'result', requestId: message.requestId, result }]);
  }
}
await node.handle(DISCOVERY, ({ stream }) => stream.sink(respond(stream.source)).catch(() => undefined));

const commands = {
  /** Opens a link, and sends the frames twice a second for a minute. It answers barriers, and nothing else. */
  async nag(address, frames) {
    const stream = await node.dialProtocol(multiaddr(address), '/leyline/sync/1.0.0');
    const { promise: isHandled, resolve } = Promise.withResolvers();
    const replies = [];
    async function* speak() {
      yield* encode([{ kind: 'hello', run: '0'.repeat(32), running: true, time: Date.now(), credentials: 0 }]);
      yield* encode([...frames, { kind: 'barrier' }]);
      for (let round = 0; round < 120; round++) {
        await new Promise((resolve) => setTimeout(resolve, 500));
        yield* encode([...replies.splice(0), ...frames]);
      }
    }
    async function listen() {
      for await (const bytes of lp.decode(stream.source)) {
        const { kind } = JSON.parse(Buffer.from(bytes.subarray()));
        if (kind === 'barrier') replies.push({ kind: 'ack' });
        if (kind === 'ack') resolve();
      }
    }
    await Promise.race([stream.sink(speak()), listen(), isHandled]);
  },

  address: () => node.getMultiaddrs()[0].toString(),
  offer: (descriptors) => void (services = descriptors),
  received: () => received,
  useUpLimit: () => void received.push(...Array(30).fill({})),

  /** Opens a stream for each message, all before the first is sent. */
  async spread(address, messages) {
    const connection = await node.dial(multiaddr(address));
    const streams = await Promise.allSettled(messages.map(() => connection.newStream(DISCOVERY)));
    const send = async ({ value: stream }, index) => {
      await stream.sink(encode([messages[index]]));
      for await (const frame of lp.decode(stream.source)) parse(frame);
    };
    await Promise.allSettled(streams.map(send));
  },

  dial: async (address) => void (await node.dial(multiaddr(address))),

  /** Sends messages, or raw bytes in hex, and gives the replies up to the end or the reset of the stream. */
  async exchange(address, messages, protocol = DISCOVERY) {
    const stream = await node.dialProtocol(multiaddr(address), protocol);
    const replies = [];
    const writing = stream
      .sink(typeof messages === 'string' ? [Buffer.from(messages, 'hex')] : encode(messages))
      .catch(() => undefined);
    try {
      for await (const frame of lp.decode(stream.source)) replies.push(parse(frame));
    } catch {
      replies.push({ kind: 'reset' });
    }
    await writing;
    return replies;
  },

  /** Sends raw bytes, and gives the first frame that comes back. Both are in hex. */
  async firstFrame(address, hex, protocol) {
    const stream = await node.dialProtocol(multiaddr(address), protocol);
    await stream.sink([Buffer.from(hex, 'hex')]);
    for await (const frame of lp.decode(stream.source)) return Buffer.from(frame.subarray()).toString('hex');
    return '';
  },

  /** Speaks the sync protocol from a new connection, and gives the frames up to the first of a kind. */
  async converse(address, messages, lastKind) {
    const connection = await node.dial(multiaddr(address), { force: true });
    const stream = await connection.newStream('/leyline/sync/1.0.0');
    const { promise: finished, resolve: finish } = Promise.withResolvers();
    stream
      .sink(
        (async function* () {
          yield* encode(messages);
          await finished;
        })(),
      )
      .catch(() => undefined);
    const replies = [];
    try {
      for await (const frame of lp.decode(stream.source))
        if (replies[replies.push(parse(frame)) - 1].kind === lastKind) break;
    } catch {
      replies.push({ kind: 'reset' });
    }
    finish();
    connection.abort(new Error('done'));
    return replies;
  },

  /** Opens streams from new identities, sends the messages on each, and never reads. Gives how many it opened. */
  async flood(address, { identities, streams, messages, protocol = DISCOVERY, stay }) {
    let opened = 0;
    for (let count = 0; count < identities; count++) {
      const stranger = await create();
      for (let index = 0; index < streams; index++) {
        const stream = await stranger
          .dialProtocol(multiaddr(address), protocol, { signal: AbortSignal.timeout(5000) })
          .catch(() => undefined);
        stream?.sink(encode(messages)).catch(() => undefined);
        if (stream) opened++;
      }
      if (!stay) await stranger.stop();
    }
    return opened;
  },
};

process.on('disconnect', () => process.exit());
// libp2p 2 can reject in the background when the other end resets a flood's connections.
process.on('unhandledRejection', () => undefined);
process.on('message', ({ id, command, args }) =>
  Promise.resolve(commands[command](...args)).then(
    (result) => process.send({ id, result }),
    (error) => process.send({ id, error: error.message }),
  ),
);
process.send({ id: 0 });
