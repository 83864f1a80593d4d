import { Resolver } from 'node:dns/promises';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import packet from 'dns-packet';

/** Asks a node's DNS server over UDP. `size` is what EDNS offers; without it the query has none. */
export async function askDns(node, name, type = 'A', size, ednsVersion = 0) {
  const socket = createSocket('udp4');
  const additionals = size ? [{ type: 'OPT', name: '.', udpPayloadSize: size, ednsVersion }] : [];
  const port = Number(node.status.dns.split(':')[1]);
  socket.send(packet.encode({ id: 7, questions: [{ name, type }], additionals }), port, '127.0.0.1');
  const [bytes] = await once(socket, 'message', { signal: AbortSignal.timeout(20_000) }).finally(() => socket.close());
  const reply = packet.decode(bytes);
  return { ...reply, size: bytes.length, data: reply.answers.map(({ data }) => data) };
}

/** Gives a service's addresses from a home's `--dns`, or the error's code. */
export function dnsOf({ status }) {
  const resolver = new Resolver({ tries: 1 });
  resolver.setServers([status.dns]);
  return (name) => resolver.resolve4(`${name}.service.leyline`).catch(({ code }) => code);
}
