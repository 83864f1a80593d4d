/** Whether a service's URL can work from where the caller is. */
import { endpointOf, hostPortOf, isHostOnlyUrl, isRelayed, type Endpoint } from '../util/address.js';
import { hostMark, isOwnAddress } from '../system/this-host.js';
import { descriptorIn } from '../model/records.js';
import type { Withheld } from '../registry/withheld.js';
import type { Held } from '../registry/holding.js';

/** `local` is a program on this node's host. */
export type Caller = 'local' | 'remote';

/** @param clientAddress undefined for a client on a Unix socket. */
export function callerAt(clientAddress: string | undefined): Caller {
  return clientAddress === undefined || isOwnAddress(clientAddress) ? 'local' : 'remote';
}

function isFromThisHost(service: Held | Withheld): boolean {
  const { host, multiaddrs = [] }: { host?: unknown; multiaddrs?: string[] } =
    'bytes' in service ? descriptorIn(service.bytes) : { ...service.holding.presence };
  const mark = hostMark(service.providerPubkey);
  if (mark && host) return host === mark;
  // Without a mark on both sides, its addresses are the best evidence. One in common proves nothing: bridges share them.
  const direct = multiaddrs.filter((address) => !isRelayed(address));
  return direct.length > 0 && direct.every((address) => isOwnAddress(hostPortOf(address).host));
}

/** Whether each service's URL works on every host, only on this one, or only on another. A new URL is a new `Held`. */
const reaches = new WeakMap<Held | Withheld, 'everywhere' | 'here' | 'elsewhere'>();

/**
 * False where the URL would lead the caller to itself, or nowhere: a loopback, unspecified or link-local address, or a
 * socket's path, of another host than the caller's. True for a service with no URL.
 */
export function worksFor(held: Held | Withheld, caller: Caller): boolean {
  if (!reaches.has(held)) {
    if (isHostOnlyUrl(held.metadata.url)) reaches.set(held, isFromThisHost(held) ? 'here' : 'elsewhere');
    else reaches.set(held, 'everywhere');
  }
  const reach = reaches.get(held);
  return reach === 'everywhere' || (reach === 'here' && caller === 'local');
}

/** The host and port of a service's URL, if it has them and they work for the caller. */
export function endpointFor(held: Held, caller: Caller): Endpoint | undefined {
  return worksFor(held, caller) ? endpointOf(held.metadata.url) : undefined;
}
