import { isIP } from 'node:net';
import { multiaddr } from '@multiformats/multiaddr';
import { hostPortOf, parseHostPort } from '../util/address.js';
import { keyOfPeerId } from './peer-id.js';

const TCP_MULTIADDR = /^\/(ip[46]|dns[46]?)\/[^/]+\/tcp\/\d+(\/p2p\/\w+(\/p2p-circuit(\/p2p\/\w+)?)?)?$/;

export const ADDRESS_FORMS = 'an address such as host:9876, [::1]:9876 or /ip4/10.0.0.5/tcp/9876';

/** A TCP or relayed address in any accepted form, as a multiaddr; undefined for anything else. */
export function parseAddress(text: string): string | undefined {
  const plain = parseHostPort(text);
  const family = plain && isIP(plain.host);
  const spelled = plain ? `/${family ? `ip${family}` : 'dns'}/${plain.host}/tcp/${plain.port}` : text.trim();
  try {
    const address = multiaddr(spelled).toString();
    const peerIdsValid = [...address.matchAll(/\/p2p\/(\w+)/g)].every(([, peerId]) => keyOfPeerId(peerId!));
    return TCP_MULTIADDR.test(address) && peerIdsValid && hostPortOf(address).port <= 65_535 ? address : undefined;
  } catch {
    return undefined;
  }
}

/** The key that an address ends in, if it names one. */
export function keyOfAddress(address: string): string | undefined {
  return keyOfPeerId(/\/p2p\/(\w+)$/.exec(address)?.[1] ?? '');
}
