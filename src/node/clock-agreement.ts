import { LIMITS } from '../model/limits.js';
import type { Network } from '../net/network.js';
import type { Replica } from '../sync/replica.js';

/** A command asks few peers, so it passes over any that is in doubt, perhaps for sharing this host's wrong time. */
function timekeepers({ openLinks, role }: Replica, network: Network): { key: string; clockOffset?: number }[] {
  const linked = openLinks.filter((link) => link.isNode);
  if (role === 'serve') return linked;
  const { answering } = network;
  const inDoubt = new Set(answering.filter(({ welcome }) => welcome.doubtful).map(({ key }) => key));
  const asked = answering.map(({ key, welcome }) => ({ key, clockOffset: welcome.clockOffset }));
  return (role === 'ask' ? asked : linked).filter(({ key }) => !inDoubt.has(key));
}

/** One trusted peer that agrees shows that the fault, if any, is in another host's clock. */
export function isAloneInItsTime(replica: Replica, network: Network): boolean {
  let disagrees = false;
  for (const { key, clockOffset } of timekeepers(replica, network)) {
    if (clockOffset === undefined || !replica.registry.trust.trusts(key)) continue;
    if (Math.abs(clockOffset) <= LIMITS.clockSkew) return false;
    disagrees = true;
  }
  return disagrees;
}
