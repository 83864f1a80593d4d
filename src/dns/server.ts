import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, isIP, type AddressInfo, type Socket } from 'node:net';
import { formatHostPort, parseHostPort } from '../util/address.js';
import { codeOf } from '../util/errors.js';
import { lookUpLabel } from '../node/lookup.js';
import { answerQuery } from './zone.js';
import { cannotListen, filterFor, type Backend, type Listener } from '../operations/backend.js';

const IDLE_MS = 10_000;
const MOST_CLIENTS = 256;
const LENGTH_BYTES = 2;

/** Answers on one port, over UDP and TCP. While the node is starting or stopping it stays silent, and clients retry. */
export async function listenForDns(endpoint: string, backend: Backend): Promise<Listener> {
  const { host, port: wantedPort } = parseHostPort(endpoint)!;
  const answer = (query: Buffer, transport: 'udp' | 'tcp', client: string | undefined): Buffer | undefined => {
    const node = backend.ready;
    return (
      node &&
      answerQuery(
        query,
        transport,
        (label) => lookUpLabel(node.home.registry, label, filterFor(client)),
        node.certainty === 'current',
      )
    );
  };

  /** Each message comes after its length: RFC 1035, section 4.2.2. */
  async function converse(socket: Socket): Promise<void> {
    let buffered = Buffer.alloc(0);
    for await (const chunk of socket.setTimeout(IDLE_MS, () => socket.destroy()) as AsyncIterable<Buffer>) {
      buffered = Buffer.concat([buffered, chunk]);
      for (
        let end;
        buffered.length >= LENGTH_BYTES && buffered.length >= (end = LENGTH_BYTES + buffered.readUInt16BE(0));
        buffered = buffered.subarray(end)
      ) {
        const reply = answer(buffered.subarray(LENGTH_BYTES, end), 'tcp', socket.remoteAddress);
        if (!reply) return;
        await new Promise((resolve) =>
          socket.write(Buffer.concat([Buffer.of(reply.length >> 8, reply.length), reply]), resolve),
        );
      }
    }
  }

  const tcp = createServer((socket) => void converse(socket).catch(() => socket.destroy()));
  tcp.maxConnections = MOST_CLIENTS;
  const udp = createSocket(isIP(host) === 6 ? 'udp6' : 'udp4', (query, { address, port }) => {
    const reply = port > 0 && answer(query, 'udp', address);
    if (reply) udp.send(reply, port, address, () => undefined);
  });
  const close = async (): Promise<void> => void [tcp.close(), udp.close()];
  try {
    await once(tcp.listen({ host, port: wantedPort }), 'listening');
    const { port } = tcp.address() as AddressInfo;
    await once(udp.bind(port, host), 'listening');
    return { address: formatHostPort({ host, port }), close };
  } catch (error) {
    await close();
    // A port that was free for TCP may be taken for UDP.
    if (wantedPort === 0 && codeOf(error) === 'EADDRINUSE') return listenForDns(endpoint, backend);
    throw cannotListen('--dns', endpoint, error);
  }
}
