/** Addresses as text. Any command may load this, so what needs a library is in multiaddr.ts. */
import { BlockList, isIP } from 'node:net';

export interface HostPort {
  host: string;
  port: number;
}

export interface Endpoint extends HostPort {
  scheme?: string;
}

const HOST_PORT = /^(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]{0,252})):(\d{1,5})$/i;

/** Reads `host:port` or `[v6]:port`. */
export function parseHostPort(text: string): HostPort | undefined {
  const [, v6, name, port] = HOST_PORT.exec(text.trim()) ?? [];
  const host = v6 ?? name;
  if (!host || Number(port) > 65_535) return undefined;
  const looksLikeIp = v6 !== undefined || /^[\d.]+$/.test(host);
  return looksLikeIp && !isIP(host) ? undefined : { host: host.toLowerCase(), port: Number(port) };
}

/** As `parseHostPort`, but a bare port means loopback, so that nothing is exposed by accident. */
export function parseLocalEndpoint(text: string): HostPort | undefined {
  return parseHostPort(/^:?\d+$/.test(text) ? `127.0.0.1:${text.replace(':', '')}` : text);
}

export function formatHostPort({ host, port }: HostPort): string {
  return `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

export function hostPortOf(address: string): HostPort {
  const [, , host = '', , port] = address.split('/');
  return { host, port: Number(port) };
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
export function endpointOf(url: string | undefined): Endpoint | undefined {
  if (!url?.includes('://')) return url ? parseHostPort(url) : undefined;
  if (!URL.canParse(url)) return undefined;
  const { hostname, port, protocol } = new URL(url);
  const endpoint = parseHostPort(`${hostname}:${port || (DEFAULT_PORTS[protocol] ?? 0)}`);
  return endpoint && { ...endpoint, scheme: protocol.slice(0, -1) };
}

const HOST_ONLY_RANGES = ['127.0.0.0/8', '0.0.0.0/8', '169.254.0.0/16', '::/127', 'fe80::/10'];
/** Rules out nearly every address, far sooner than the list can. */
const MAY_BE_HOST_ONLY = /^(127|0|169)\.|:/;
let hostOnly: BlockList | undefined;

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 4 ? 'ipv4' : 'ipv6');

function blockListOf(ranges: string[]): BlockList {
  const list = new BlockList();
  for (const [network = '', bits] of ranges.map((range) => range.split('/')))
    list.addSubnet(network, Number(bits), familyOf(network));
  return list;
}

/** Loopback, unspecified and link-local addresses, and `localhost`: on another host they mean something else. */
export function isHostOnly(host: string): boolean {
  if (!isIP(host)) return /(^|\.)localhost\.?$/.test(host);
  if (!MAY_BE_HOST_ONLY.test(host)) return false;
  hostOnly ??= blockListOf(HOST_ONLY_RANGES);
  return hostOnly.check(host, familyOf(host));
}

export function isHostOnlyUrl(url: string | undefined): boolean {
  const endpoint = endpointOf(url);
  return endpoint ? isHostOnly(endpoint.host) : /^(file|(\w+\+)?unix):/i.test(url ?? '');
}
