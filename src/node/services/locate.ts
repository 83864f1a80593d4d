import { hostMark, outwardAddresses } from '../../system/this-host.js';
import { sortedMetadata, type ServiceContent, type Located } from '../../model/service.js';
import { DEFAULT_SCHEME, urlAt } from '../../model/url.js';
import { hostPortOf, isHostOnlyUrl, isRelayed } from '../../util/address.js';

/** The address at which a node is known, which by default is the default route's. */
function hostOf(addresses: string[]): string {
  const direct = addresses.find((address) => !isRelayed(address));
  return direct ? hostPortOf(direct).host : (outwardAddresses()[0] ?? '127.0.0.1');
}

/** Fills in the parts of a descriptor that depend on where its node is now. */
export function locate(service: ServiceContent, addresses: string[], key: string): Located {
  const { port, scheme = DEFAULT_SCHEME } = service;
  const metadata = port
    ? sortedMetadata(Object.entries({ ...service.metadata, url: urlAt(scheme, hostOf(addresses), port) }))
    : service.metadata;
  const host = isHostOnlyUrl(metadata.url) ? hostMark(key) : undefined;
  return host ? { metadata, host } : { metadata };
}
