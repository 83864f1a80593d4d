import { LIMITS } from '../model/limits.js';
import type { SyncContext } from './context.js';
import type { Link } from './link.js';

/** Whether a link's distance from a provider is no shorter than it would be by way of a relay. */
function mayPassThrough(link: Link, relay: Link, key: string): boolean {
  const toRelay = link === relay ? 1 : link.hopsTo(relay.key);
  return toRelay > 0 && link.hopsTo(key) >= toRelay + relay.hopsTo(key) - 1;
}

/**
 * The providers that are reached only through peers with a wrong clock. Such a peer offers a route, since a presence
 * is taken at any date, but it refuses the services and so passes none on.
 */
export function behindSkewedRelays({ openLinks, registry }: SyncContext): string[] {
  const live = openLinks.filter((link) => link.state === 'live');
  const skewed = live.filter((link) => link.mayRelay && Math.abs(link.clockOffset ?? 0) > LIMITS.clockSkew);
  return [...new Set(skewed.flatMap((relay) => [...relay.offers.keys()]))].filter((key) => {
    const standing = registry.trust.standing(key);
    const hasStopped = registry.holdings.get(key)?.presence?.running === false;
    if (key === registry.trust.self || !standing.trusted || standing.isReadOnly || hasStopped) return false;
    const relays = skewed.filter((relay) => relay.hopsTo(key) > 1);
    const isTainted = (link: Link): boolean => relays.some((relay) => mayPassThrough(link, relay, key));
    return relays.length > 0 && live.every((link) => link.hopsTo(key) <= 0 || isTainted(link));
  });
}
