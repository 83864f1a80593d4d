/** This node as a member of other nodes' fleets. */
import type { Certificate } from '../../trust/credentials.js';
import type { Service } from '../../model/service.js';
import { quote } from '../../util/text.js';
import { scopeFault, type Trust } from '../../trust/trust.js';

const MOST_LOOKED_AT = 2000;

const isUnexpired = ({ expiresAt = Infinity }: Certificate): boolean => expiresAt > Date.now();

/** Its certificates, less those that an issuer signed again after rotating. */
export function memberships(trust: Trust): Certificate[] {
  return trust.certificatesOf(trust.self).filter(({ issuer }) => trust.lineage.current(issuer) === issuer);
}

export function fleetName(trust: Trust, issuer: string): string {
  return `${trust.labelOf(issuer) ?? issuer}'s fleet`;
}

/** A key, and then the issuers that have certified it. */
export function withIssuers(trust: Trust, key: string): string[] {
  return [key, ...trust.certificatesOf(key).map(({ issuer }) => issuer)];
}

/** Why this node is no longer in a fleet that it shared with a peer, if that is so. */
export function endedWith(trust: Trust, peer: string): 'revoked' | 'expired' | undefined {
  const issuers = withIssuers(trust, peer);
  if (issuers.some((issuer) => trust.isRevoked(issuer, trust.self))) return 'revoked';
  const shared = memberships(trust).filter(({ issuer }) => issuers.includes(issuer));
  return shared.length > 0 && !shared.some(isUnexpired) ? 'expired' : undefined;
}

/** Says why a fleet that this node joined would not show a service of its own with these tags. */
export function ownScopeTest(trust: Trust): (tags: readonly string[]) => string | undefined {
  const live = memberships(trust).filter((each) => isUnexpired(each) && !trust.isRevoked(each.issuer, trust.self));
  // After a rotation it can hold several certificates of one issuer, and any of them will do.
  const fleets = [...new Set(live.map(({ issuer }) => issuer))].map((issuer) => ({
    name: fleetName(trust, issuer),
    tests: live.filter((each) => each.issuer === issuer).map(({ tags }) => scopeFault(tags)),
  }));
  return (tags) => {
    const fleet = fleets.find(({ tests }) => tests.every((faultOf) => faultOf(tags)));
    return fleet && `hidden from ${fleet.name}: ${fleet.tests[0]!(tags)}`;
  };
}

/** Looks at the first few thousand only, so that `status` takes no longer with more. */
export function firstOutOfScope(trust: Trust, registrations: Iterable<{ service: Service }>): string | undefined {
  const faultOf = ownScopeTest(trust);
  let room = MOST_LOOKED_AT;
  for (const { service } of registrations) {
    const fault = faultOf(service.tags);
    if (fault) return `${quote(service.name)} is ${fault}`;
    if (--room === 0) break;
  }
  return undefined;
}
