import type { ServiceQuery } from '../model/types.js';
import type { Hidden } from './explain.js';
import { fleetName, memberships } from './membership.js';
import type { Node } from './node.js';
import { peerCount } from './peer-reports.js';

/** What an answer, and the list of what it hides, cannot know. */
export function caveats(node: Node, query: ServiceQuery, matched: number, hidden: Hidden[] | undefined): string[] {
  const { trust, isServing, peering } = node;
  if (node.resolve(query).provider === trust.self) return [];
  const notes = memberships(trust)
    .filter(({ issuer }) => trust.trusts(issuer) && trust.isRevoked(issuer, trust.self))
    .map(({ issuer }) => `This key was revoked from ${fleetName(trust, issuer)}, and sees only what strangers may.`);
  if (hidden && peering && !isServing)
    notes.push(
      "With no node running, services that are drained, failing, out of scope or lost are not known. A fleet's running node can list those.",
    );
  else if (hidden && matched === 0 && !hidden.some(({ name }) => name) && peerCount(node) > 0)
    notes.push(
      'A service that has never passed its check is known only to its own node. There, run: leyline discover --local',
    );
  return notes;
}
