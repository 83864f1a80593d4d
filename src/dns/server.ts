import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { formatHostPort, parseHostPort } from '../util/address.js';
import { codeOf } from '../util/errors.js';
import { Responder } from './responder.js';
import { UdpListener } from './udp.js';
import { cannotListen, type Backend, type Listener } from '../operations/backend.js';

const IDLE_MS = 10_000;
const MOST_CLIENTS = 256;
const LENGTH_BYTES = 2;

/** Each message comes after its length: RFC 1035, section 4.2.2. */
async function* messagesIn(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let buffered = Buffer.alloc(0);
  for await (const chunk of chunks) {
    buffered = Buffer.concat([buffered, chunk]);
    while (buffered.length >= LENGTH_BYTES) {
      const end = LENGTH_BYTES + buffered.readUInt16BE(0);
      if (buffered.length < end) break;
      yield buffered.subarray(LENGTH_BYTES, end);
      buffered = buffered.subarray(end);
    }
  }
}

/** Answers on one port, over UDP and TCP. */
export async function listenForDns(endpoint: string, backend: Backend): Promise<Listener> {
  const { host, port: wantedPort } = parseHostPort(endpoint)!;
  const responder = new Responder(backend, host);

  async function converse(socket: Socket): Promise<void> {
    for await (const query of messagesIn(socket.setTimeout(IDLE_MS, () => socket.destroy()))) {
      const reply = await responder.reply(query, 'tcp', socket.remoteAddress ?? '');
      if (!reply) break;
      const length = Buffer.of(reply.length >> 8, reply.length);
      await new Promise((resolve) => socket.write(Buffer.concat([length, reply]), resolve));
    }
    socket.end();
  }

  const tcp = createServer({ allowHalfOpen: true }, (socket) => void converse(socket).catch(() => socket.destroy()));
  tcp.maxConnections = MOST_CLIENTS;
  const udp = new UdpListener((query, client) => responder.reply(query, 'udp', client));
  const close = async (): Promise<void> => void [tcp.close(), udp.close()];
  try {
    await once(tcp.listen({ host, port: wantedPort }), 'listening');
    const { address, port } = tcp.address() as AddressInfo;
    await udp.listen(address, port);
    return { address: formatHostPort({ host, port }), close };
  } catch (error) {
    await close();
    // A port that was free for TCP may be taken for UDP.
    if (wantedPort === 0 && codeOf(error) === 'EADDRINUSE') return listenForDns(endpoint, backend);
    throw cannotListen('--dns', endpoint, error);
  }
}
