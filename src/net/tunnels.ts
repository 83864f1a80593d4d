/** `/leyline/connect/1.0.0`: sessions of calls, each on one libp2p stream. */
import { EventEmitter } from 'node:events';
import type { Connection, Stream } from '@libp2p/interface';
import { multiaddr } from '@multiformats/multiaddr';
import type { Replica } from '../sync/replica.js';
import type { Call } from '../tunnel/call.js';
import { CallError, type Reason } from '../tunnel/errors.js';
import { KIND, frame } from '../tunnel/frames.js';
import { Session, type SessionOptions } from '../tunnel/session.js';
import { hostPortOf } from '../util/address.js';
import { SECOND } from '../util/duration.js';
import { messageOf } from '../util/errors.js';
import { within } from '../util/until.js';
import type { Connections } from './connections.js';
import { DialBack } from './dial-back.js';
import { DIAL_DEADLINE_MS } from './dial.js';
import { introduce } from './fleet.js';
import { keyOf } from './framing.js';
import { widenWindow } from './internals.js';
import { CONNECT_PROTOCOL } from './protocols.js';

/** How long a closing session, or a stopping node, waits for the peer to take its last bytes. */
const LINGER = 2 * SECOND;
/** How long a dial has before the provider is asked to dial back. */
const HEAD_START = SECOND;
/** The event `busy` comes each time that sessions have carried this much more. */
const BUSY_BYTES = 1024 * 1024;
const NOT_ALLOWED = frame(KIND.reset, 0, Buffer.from('not-allowed' satisfies Reason));

/** Who is calling. The address is that of its node, and is not known through a relay. */
export interface Origin {
  key: string;
  ip?: Uint8Array;
  port?: number;
}

export type Answer = (call: Call, serviceId: string, origin: Origin) => void;

function originOf(connection: Connection): Origin {
  const key = keyOf(connection);
  const [first] = connection.remoteAddr.getComponents();
  if (!connection.direct || (first?.name !== 'ip4' && first?.name !== 'ip6')) return { key };
  // In binary, one byte that names the family comes before the address.
  const ip = multiaddr([first]).bytes.subarray(1);
  return { key, ip, port: hostPortOf(connection.remoteAddr.toString()).port };
}

/** Reads no more, and gives the peer a moment to take what was sent. */
function hangUp(stream: Stream): void {
  const abort = (): void => stream.abort(new Error('closed'));
  const timer = setTimeout(abort, LINGER).unref();
  stream.addEventListener('close', () => clearTimeout(timer));
  stream.closeRead().catch(abort);
  stream.close().catch(abort);
}

/** The sessions that a node has opened and taken. Any connection to the peer will do, whoever dialled it. */
export class Tunnels extends EventEmitter<{ busy: []; untrusted: [key: string] }> {
  /** Set by a node that takes calls. */
  answer?: Answer;
  readonly #sessions = new Map<Session, Connection>();
  readonly #outbound = new Map<string, Session>();
  readonly #opening = new Map<string, Promise<Session>>();
  readonly #pastTraffic = { sent: 0, received: 0 };
  readonly #dialBack: DialBack;
  #bytesSinceBusy = 0;

  /** @param dial makes a new connection to a key, or rejects with why it cannot. */
  constructor(
    private readonly replica: Replica,
    private readonly connections: Connections,
    private readonly dial: (key: string) => Promise<Connection>,
  ) {
    super();
    this.#dialBack = new DialBack(replica, dial);
    const { trust } = replica.registry;
    trust.on('change', () => {
      for (const [session, connection] of this.#sessions)
        if (!trust.trusts(keyOf(connection)))
          session.close(new CallError(session.answers ? 'not-allowed' : 'untrusted'));
    });
  }

  /** The bytes of all calls, made or taken. */
  get traffic(): { sent: number; received: number } {
    const total = { ...this.#pastTraffic };
    for (const { traffic } of this.#sessions.keys()) {
      total.sent += traffic.sent;
      total.received += traffic.received;
    }
    return total;
  }

  /** Takes a session. A key that is not trusted is told so, and none of its frames is read. */
  serve(stream: Stream, connection: Connection): void {
    const origin = originOf(connection);
    if (!this.replica.registry.trust.trusts(origin.key)) {
      this.emit('untrusted', origin.key);
      stream.send(NOT_ALLOWED);
      return hangUp(stream);
    }
    this.#carry(stream, connection, (call, serviceId) =>
      this.answer ? this.answer(call, serviceId, origin) : call.destroy(new CallError('unavailable')),
    );
  }

  /** A session on which to call a provider. Rejects with `no-route`. */
  async to(key: string): Promise<Session> {
    const present = this.#outbound.get(key);
    if (present?.isFit) return present;
    const opening = this.#opening.get(key) ?? this.#open(key).finally(() => this.#opening.delete(key));
    this.#opening.set(key, opening);
    return opening;
  }

  /** Closing a connection drops what it has not yet sent, so each peer first gets a moment to take that. */
  async stop(): Promise<void> {
    const sessions = [...this.#sessions.keys()];
    await within(LINGER, Promise.all(sessions.map(async (session) => session.isFit && session.ping())));
    for (const session of sessions) session.close(new CallError('stopping'));
  }

  async #open(key: string): Promise<Session> {
    const present = this.#worthTrying(key);
    for (const connection of present) {
      const session = await this.#openOn(connection).catch(() => undefined);
      if (session) return session;
    }
    try {
      return await this.#openOn(await this.#connectEitherWay(key, present));
    } catch (error) {
      throw new CallError('no-route', messageOf(error));
    }
  }

  /** Dials the provider and, if that is slow or fails, also asks it to dial this node. Rejects as the dial does. */
  async #connectEitherWay(key: string, useless: Connection[]): Promise<Connection> {
    const dialled = this.dial(key);
    const done = new AbortController();
    const arrived = (): Connection | undefined =>
      this.#worthTrying(key).find((each) => each.direction === 'inbound' && !useless.includes(each));
    const dialledBack = within(HEAD_START, Promise.allSettled([dialled.then(() => done.abort())]))
      .then(() => this.#dialBack.ask(key, arrived, done.signal))
      .then((connection) => connection ?? dialled);
    return Promise.any([dialled, dialledBack]).catch(() => dialled);
  }

  /** Direct ones first. A command that uses the provider's home has its key too, as has a twin that stands by, and neither takes calls. */
  #worthTrying(key: string): Connection[] {
    const silent = new Set([...this.#sessions].filter(([{ isFit }]) => !isFit).map(([, connection]) => connection));
    return this.connections.all
      .filter((connection) => {
        const { link } = this.connections.about(connection);
        if (link?.hello?.running === false || link?.isStandby) return false;
        const isAlive = link ? link.state === 'live' : !silent.has(connection);
        return isAlive && keyOf(connection) === key;
      })
      .sort((a, b) => Number(b.direct) - Number(a.direct));
  }

  async #openOn(connection: Connection): Promise<Session> {
    const key = keyOf(connection);
    const { link } = this.connections.about(connection);
    // The provider must have this node's credentials before it judges the session.
    if (!link) await introduce(this.replica, connection);
    else if (!link.introduced) await within(DIAL_DEADLINE_MS, link.barrier());
    const stream = await connection.newStream(CONNECT_PROTOCOL, { signal: AbortSignal.timeout(DIAL_DEADLINE_MS) });
    const session = this.#carry(stream, connection);
    this.#outbound.set(key, session);
    session.once('close', () => this.#outbound.get(key) === session && this.#outbound.delete(key));
    if (!this.replica.registry.trust.trusts(key)) session.close(new CallError('untrusted'));
    return session;
  }

  #carried(bytes: number): void {
    this.#bytesSinceBusy += bytes;
    if (this.#bytesSinceBusy < BUSY_BYTES) return;
    this.#bytesSinceBusy = 0;
    this.emit('busy');
  }

  #carry(stream: Stream, connection: Connection, answer?: SessionOptions['answer']): Session {
    const carrier = {
      get isFull(): boolean {
        return stream.writableNeedsDrain || stream.writeBufferLength > 0 || stream.writeStatus !== 'writable';
      },
      send: (bytes: Buffer): void => {
        this.#carried(bytes.length);
        try {
          stream.send(bytes);
        } catch {
          // The connection has gone. libp2p has aborted the stream, whose event closes the session.
        }
      },
      close: () => hangUp(stream),
    };
    const session = new Session(carrier, { answer });
    widenWindow(stream, () => session.roundTrip);
    stream.addEventListener('message', ({ data }) => {
      this.#carried(data.byteLength);
      for (const piece of data instanceof Uint8Array ? [data] : data)
        session.receive(Buffer.from(piece.buffer, piece.byteOffset, piece.length));
    });
    for (const event of ['drain', 'idle'] as const)
      stream.addEventListener(event, () => queueMicrotask(() => session.drained()));
    for (const event of ['end', 'close'] as const) stream.addEventListener(event, () => session.close());
    this.#sessions.set(session, connection);
    session.once('close', () => {
      this.#sessions.delete(session);
      this.#pastTraffic.sent += session.traffic.sent;
      this.#pastTraffic.received += session.traffic.received;
    });
    return session;
  }
}
