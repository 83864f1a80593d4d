import { isIP } from 'node:net';
import { multiaddr } from '@multiformats/multiaddr';
import { keyOfPeerId } from './peer-id.js';

export interface HostPort {
  host: string;
  port: number;
}

const HOST_PORT = /^(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]{0,252})):(\d{1,5})$/i;
const TCP_MULTIADDR = /^\/(ip[46]|dns[46]?)\/[^/]+\/tcp\/\d+(\/p2p\/\w+(\/p2p-circuit(\/p2p\/\w+)?)?)?$/;

export const ADDRESS_FORMS = 'an address such as host:9876, [::1]:9876 or /ip4/10.0.0.5/tcp/9876';

/** Reads `host:port` or `[v6]:port`. */
export function parseHostPort(text: string): HostPort | undefined {
  const [, v6, name, port] = HOST_PORT.exec(text.trim()) ?? [];
  const host = v6 ?? name;
  if (!host || Number(port) > 65_535) return undefined;
  const looksLikeIp = v6 !== undefined || /^[\d.]+$/.test(host);
  return looksLikeIp && !isIP(host) ? undefined : { host: host.toLowerCase(), port: Number(port) };
}

export function formatHostPort({ host, port }: HostPort): string {
  return `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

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

export function hostPortOf(address: string): HostPort {
  const [, , host = '', , port] = address.split('/');
  return { host, port: Number(port) };
}

/** The key that an address ends in, if it names one. */
export function keyOfAddress(address: string): string | undefined {
  return keyOfPeerId(/\/p2p\/(\w+)$/.exec(address)?.[1] ?? '');
}

export function withoutPeerId(address: string): string {
  return address.replace(/\/p2p\/\w+$/, '');
}

export function isLoopback(address: string): boolean {
  return /^\/ip4\/127\.|^\/ip6\/::1\//.test(address);
}

export function isRelayed(address: string): boolean {
  return address.includes('/p2p-circuit');
}

const DEFAULT_PORTS: Record<string, number> = { 'http:': 80, 'https:': 443, 'ws:': 80, 'wss:': 443 };

/** Where a service's `metadata.url` points, whether that is a URL or a bare `host:port`. */
export function endpointOf(url: string | undefined): (HostPort & { scheme?: string }) | undefined {
  if (!url?.includes('://')) return url ? parseHostPort(url) : undefined;
  if (!URL.canParse(url)) return undefined;
  const { hostname, port, protocol } = new URL(url);
  const endpoint = parseHostPort(`${hostname}:${port || (DEFAULT_PORTS[protocol] ?? 0)}`);
  return endpoint && { ...endpoint, scheme: protocol.slice(0, -1) };
}
