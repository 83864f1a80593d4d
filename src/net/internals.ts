/**
 * Every place where leyline reaches past libp2p's public interface, for want of an option. Each goes through `expose`,
 * so an upgrade that moves one stops the node with its name, and fails test/library/internals.test.ts.
 */
import type { Socket } from 'node:net';
import type {
  Connection,
  MessageStream,
  MultiaddrConnection,
  PeerId,
  Stream,
  StreamMuxer,
  StreamMuxerFactory,
  Transport,
} from '@libp2p/interface';
import { MessageType, type KadDHT, type QueryEvent } from '@libp2p/kad-dht';
import { isRelayed } from '../util/address.js';
import { STREAM_WINDOW } from './framing.js';

/** Gives an object its private type, having checked that each dotted path leads to something. */
function expose<T>(value: object, ...paths: string[]): T {
  for (const path of paths) {
    const found = path
      .split('.')
      .reduce<unknown>((at, key) => (at as Record<string, unknown> | undefined)?.[key], value);
    if (found === undefined) throw new Error(`this version of libp2p has no ${path}`);
  }
  return value as T;
}

interface TcpConnection {
  socket: Socket;
  sendData(data: Iterable<Uint8Array> & { byteLength: number }): { sentBytes: number; canSendMore: boolean };
}

/**
 * Holds a socket's writes until the current task ends, so that a length prefix, its payload and its tag leave together.
 * It also hands the socket all that is waiting. libp2p's own stops at the first piece that fills it, and then says
 * "drained" with the rest still queued, so that a sender of bulk would pile up more ahead of every other stream.
 */
export function gatherWrites(connection: MultiaddrConnection): void {
  // A relayed connection has no socket of its own.
  if (isRelayed(connection.remoteAddr.toString())) return;
  const tcp = expose<TcpConnection>(connection, 'socket.cork', 'sendData');
  const { socket } = tcp;
  tcp.sendData = (data) => {
    if (!socket.writableCorked) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    for (const piece of data) socket.write(piece);
    return { sentBytes: data.byteLength, canSendMore: !socket.writableNeedDrain };
  };
}

interface NoiseStream {
  decoder: { lengthDecoder(bytes: { byteLength: number }): number };
  handshake: { decrypt(sealed: unknown): unknown };
  decrypt(sealed: unknown): unknown;
}

/** Told this of a length that has yet to arrive, the decoder waits for more. */
const LENGTH_TO_COME = 1;

/** Spares each message that Noise receives a thrown error, and a copy that `noiseCrypto` has no use for. */
function decryptDirectly(secured: MessageStream): void {
  const noise = expose<NoiseStream>(secured, 'decoder.lengthDecoder', 'handshake.decrypt', 'decrypt');
  const { decoder, handshake } = noise;
  const lengthOf = decoder.lengthDecoder.bind(decoder);
  decoder.lengthDecoder = (bytes) => (bytes.byteLength >= 2 ? lengthOf(bytes) : LENGTH_TO_COME);
  noise.decrypt = (sealed) => handshake.decrypt(sealed);
}

interface YamuxStream {
  recvWindow: number;
  recvWindowCapacity: number;
  sendWindowUpdate(): void;
}

/** Gives back receive window once half is used, and not after every frame. For a stream whose protocol is agreed. */
export function gatherWindowUpdates(stream: Stream): void {
  const yamux = expose<YamuxStream>(stream, 'recvWindow', 'recvWindowCapacity', 'sendWindowUpdate');
  const send = yamux.sendWindowUpdate.bind(yamux);
  yamux.sendWindowUpdate = () => {
    if (yamux.recvWindowCapacity <= yamux.recvWindow / 2) send();
  };
}

export interface RoutingTable {
  readonly size: number;
  find(peer: PeerId): Promise<unknown>;
  remove(peer: PeerId): Promise<void>;
}

interface Dht {
  routingTable: RoutingTable & { closestPeerTagger: { updatePeerTags(): Promise<void> } };
  routingTableRefresh: { refreshTable(): void };
  network: { sendRequest(to: PeerId, message: object, options: object): AsyncIterable<QueryEvent> };
  rpc: { handlers: Record<string, unknown> };
}

export interface DhtParts {
  table: RoutingTable;
  /** Asks one peer whom it knows near another. */
  findNode(peer: PeerId, about: PeerId, signal: AbortSignal): AsyncIterable<QueryEvent>;
}

/** Leaves a DHT with nothing to do but find peers when it is asked to. */
export function reduceToRouting(dht: KadDHT): DhtParts {
  const { routingTable, routingTableRefresh, network, rpc } = expose<Dht>(
    dht,
    'routingTable.size',
    'routingTable.find',
    'routingTable.remove',
    'routingTable.closestPeerTagger.updatePeerTags',
    'routingTableRefresh.refreshTable',
    'network.sendRequest',
    `rpc.handlers.${MessageType.PUT_VALUE}`,
    `rpc.handlers.${MessageType.ADD_PROVIDER}`,
  );
  // This would have libp2p redial the twenty nearest peers whenever their idle connections are closed.
  routingTable.closestPeerTagger.updatePeerTags = async () => undefined;
  // This would walk the whole network every five minutes. `Finder` does what is needed.
  routingTableRefresh.refreshTable = () => undefined;
  // These would keep in memory, for two days, whatever any stranger sends.
  delete rpc.handlers[MessageType.PUT_VALUE];
  delete rpc.handlers[MessageType.ADD_PROVIDER];
  return {
    table: routingTable,
    findNode: (peer, about, signal) =>
      network.sendRequest(peer, { type: MessageType.FIND_NODE, key: about.toMultihash().bytes }, { signal }),
  };
}

interface CircuitTransport {
  reservationStore: { addRelay(peer: PeerId, type: 'configured'): Promise<unknown> };
}

/**
 * Gives the way to reserve a slot on one relay, or to renew it if it is near its end. The public way, listening on
 * /p2p-circuit, would walk the DHT for relays without end.
 */
export function reserverOf(circuits: Transport): (relay: PeerId) => Promise<unknown> {
  const { reservationStore } = expose<CircuitTransport>(circuits, 'reservationStore.addRelay');
  return (relay) => reservationStore.addRelay(relay, 'configured');
}

const WIDEST_WINDOW = 16 * 1024 * 1024;
const WINDOW_SLACK_MS = 2;

/**
 * Lets one stream's window grow past `STREAM_WINDOW`, to about twice what its path holds, so that bulk fills the path
 * and queues little ahead of other streams. yamux's own round trip includes that queue, and would grow it without end.
 */
export function widenWindow(stream: Stream, roundTrip: () => number): void {
  gatherWindowUpdates(stream);
  // yamux doubles a window when an update is due within four of these.
  const getRTT = (): number => (roundTrip() + WINDOW_SLACK_MS) / 4;
  Object.assign(expose<object>(stream, 'maxStreamWindowSize', 'getRTT'), {
    maxStreamWindowSize: WIDEST_WINDOW,
    getRTT,
  });
}

/** What a relay holds of one direction of a circuit before it stops reading. */
const MOST_RELAYED = 128 * 1024;

/** Stops reading one stream while too much of what came on it has yet to be sent on the other. */
function holdBack(from: Stream, to: Stream): void {
  let held = 0;
  from.addEventListener('message', ({ data }) => {
    held += data.byteLength;
    if (held + to.writeBufferLength > MOST_RELAYED && from.readStatus === 'readable') from.pause();
  });
  const resumeIfSent = (): void => {
    if (held + to.writeBufferLength <= MOST_RELAYED && from.readStatus === 'paused') from.resume();
  };
  const send = to.send.bind(to);
  to.send = (data) => {
    held -= data.byteLength;
    return send(data);
  };
  to.addEventListener('idle', () => queueMicrotask(resumeIfSent));
}

/**
 * A relay joins a circuit with `pipe(near, far, near)`, which listens to `near` twice and reads only the first. The
 * second would keep every byte for as long as the circuit lasts.
 */
function allowOneMoreReader(stream: Stream): void {
  const listen = stream.addEventListener.bind(stream) as EventTarget['addEventListener'];
  let readers = 0;
  stream.addEventListener = (...[type, ...rest]: Parameters<typeof listen>) => {
    if (type !== 'message' || ++readers === 1) listen(type, ...rest);
  };
}

interface RelayServer {
  handleConnect(hop: { stream: { unwrap(): Stream } }, options: object): Promise<void>;
  stopHop(stop: object, options: object): Promise<Stream | undefined>;
}

/** A relay reads each circuit as fast as it comes, and keeps without limit whatever the far end does not take. */
export function addBackpressure(server: object): void {
  const relay = expose<RelayServer>(server, 'handleConnect', 'stopHop');
  const [handleConnect, stopHop] = [relay.handleConnect.bind(relay), relay.stopHop.bind(relay)];
  // Both halves of a circuit are made under one object of options.
  const farEnds = new WeakMap<object, Stream | undefined>();
  relay.stopHop = async (stop, options) => {
    const far = await stopHop(stop, options);
    farEnds.set(options, far);
    return far;
  };
  relay.handleConnect = (hop, options) => {
    const unwrap = hop.stream.unwrap.bind(hop.stream);
    // This is the last step before the two are joined.
    hop.stream.unwrap = () => {
      const [near, far] = [unwrap(), farEnds.get(options)!];
      holdBack(near, far);
      holdBack(far, near);
      allowOneMoreReader(near);
      return near;
    };
    return handleConnect(hop, options);
  };
}

/** No stream's window lets a peer send more in one frame, and nothing of ours sends as much. */
const LARGEST_FRAME = 2 * STREAM_WINDOW;
/** Streams wait while a connection is full, so this many frames can only be answers that the peer is not reading. */
const MOST_UNREAD_FRAMES = 4096;

interface YamuxMuxer {
  decoder: { buffer: { byteLength: number } };
  send(frame: unknown): boolean;
}

/** yamux gathers a frame of up to 4 GiB before it checks the window, and answers every ping though none is read. */
function boundBuffers(muxer: StreamMuxer, connection: MessageStream): void {
  const yamux = expose<YamuxMuxer>(muxer, 'decoder.buffer.byteLength', 'send');
  const send = yamux.send.bind(yamux);
  let unread = 0;
  yamux.send = (frame) => {
    unread = connection.writableNeedsDrain ? unread + 1 : 0;
    if (unread === MOST_UNREAD_FRAMES) queueMicrotask(() => connection.abort(new Error('it does not read')));
    return send(frame);
  };
  connection.addEventListener('message', () => {
    if (yamux.decoder.buffer.byteLength > LARGEST_FRAME) connection.abort(new Error('it sent too large a frame'));
  });
}

/** Adjusts each connection's Noise and yamux, as the one is handed to the other. */
export function adjusted(muxers: StreamMuxerFactory): StreamMuxerFactory {
  const create = muxers.createStreamMuxer.bind(muxers);
  muxers.createStreamMuxer = (connection) => {
    const muxer = create(connection);
    decryptDirectly(connection);
    boundBuffers(muxer, connection);
    return muxer;
  };
  return muxers;
}

/** Tells of bytes arriving on a connection, whichever stream they are for. Returns a function that stops that. */
export function onAnyBytes(connection: Connection, listener: () => void): () => void {
  const { maConn } = expose<{ maConn: MultiaddrConnection }>(connection, 'maConn.addEventListener');
  maConn.addEventListener('message', listener);
  return () => maConn.removeEventListener('message', listener);
}
