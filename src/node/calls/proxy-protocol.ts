/** HAProxy's PROXY protocol, version 2: section 2.2 of its specification. */
import type { Origin } from '../../net/tunnels.js';

const SIGNATURE = Buffer.from('\r\n\r\n\0\r\nQUIT\n');
const VERSION_2_PROXY = 0x21;
const TCP_OVER_IPV4 = 0x11;
const TCP_OVER_IPV6 = 0x21;
const UNIQUE_ID = 0x05;

function uint16(value: number): Buffer {
  return Buffer.from([value >> 8, value]);
}

/**
 * Says that a connection comes from the caller's node, with its key as the unique ID. An address that is not known is
 * zeros: under the family "unspecified", a receiver may skip the ID too.
 */
export function proxyHeader({ key, ip = new Uint8Array(4), port = 0 }: Origin, backendPort: number): Buffer {
  const body = Buffer.concat([
    ip,
    new Uint8Array(ip.length),
    uint16(port),
    uint16(backendPort),
    Buffer.from([UNIQUE_ID]),
    uint16(key.length),
    Buffer.from(key),
  ]);
  const family = ip.length === 4 ? TCP_OVER_IPV4 : TCP_OVER_IPV6;
  return Buffer.concat([SIGNATURE, Buffer.from([VERSION_2_PROXY, family]), uint16(body.length), body]);
}
