import { createSocket, type RemoteInfo, type Socket, type SocketOptions } from 'node:dgram';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { SECOND } from '../util/duration.js';
import { codeOf } from '../util/errors.js';

const FOLLOW_EVERY = 2 * SECOND;

type Answer = (query: Buffer, client: string) => Promise<Buffer | undefined>;

/** Replies go to addresses, which need no lookup. Node's own would cost each of them a turn. */
const asItIs: SocketOptions['lookup'] = (address, _, done) => done(null, address, isIP(address));

function addressesBehind(host: string): string[] {
  if (host !== '0.0.0.0' && host !== '::') return [host];
  return Object.entries(networkInterfaces()).flatMap(([device, entries = []]) =>
    entries
      .filter(({ family }) => host === '::' || family === 'IPv4')
      .map(({ address, scopeid }) => (scopeid ? `${address}%${device}` : address)),
  );
}

/**
 * Answers datagrams on one port. A client drops a reply that comes from another address than it asked, and Node cannot
 * tell where a datagram was sent. So a wildcard is served by a socket for each of the host's addresses.
 */
export class UdpListener {
  readonly #sockets = new Map<string, Socket>();
  #following?: NodeJS.Timeout;
  #turn?: Promise<void>;

  constructor(private readonly answer: Answer) {}

  async listen(host: string, port: number): Promise<void> {
    await this.#follow(host, port);
    if (this.#sockets.has(host)) return;
    // An address that cannot be bound now is tried again the next time.
    this.#following = setInterval(() => void this.#follow(host, port).catch(() => undefined), FOLLOW_EVERY).unref();
  }

  close(): void {
    clearInterval(this.#following);
    for (const address of this.#sockets.keys()) this.#unbind(address);
  }

  async #follow(host: string, port: number): Promise<void> {
    const addresses = new Set(addressesBehind(host));
    for (const address of this.#sockets.keys()) if (!addresses.has(address)) this.#unbind(address);
    const missing = [...addresses].filter((address) => !this.#sockets.has(address));
    await Promise.all(missing.map((address) => this.#bind(address, port, address !== host)));
  }

  async #bind(address: string, port: number, mayBeUnready: boolean): Promise<void> {
    const socket = createSocket({ type: isIP(address) === 6 ? 'udp6' : 'udp4', lookup: asItIs });
    // Sending throws for a client at port 0, and once the socket is closed.
    socket.on('message', (query, client) => void this.#reply(socket, query, client).catch(() => undefined));
    this.#sockets.set(address, socket);
    const bound = once(socket, 'listening');
    socket.bind(port, address);
    try {
      await bound;
    } catch (error) {
      this.#unbind(address);
      // A new IPv6 address cannot be bound until no other host has claimed it.
      if (!mayBeUnready || codeOf(error) !== 'EADDRNOTAVAIL') throw error;
    }
  }

  #unbind(address: string): void {
    this.#sockets.get(address)?.close();
    this.#sockets.delete(address);
  }

  async #reply(socket: Socket, query: Buffer, { address, port }: RemoteInfo): Promise<void> {
    const reply = await this.answer(query, address);
    if (!reply) return;
    await this.#endOfTurn();
    socket.send(reply, port, address);
  }

  /** Waking a client costs more than a lookup does, and replies that leave together wake it once. */
  #endOfTurn(): Promise<void> {
    return (this.#turn ??= nextTurn().then(() => (this.#turn = undefined)));
  }
}
