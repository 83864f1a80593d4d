/** This node as a member of other nodes' fleets. */
import type { Certificate } from '../model/credentials.js';
import type { Service } from '../model/service.js';
import { quote } from '../model/text.js';
import { scopeFault, type Trust } from '../model/trust.js';

const MOST_LOOKED_AT = 2000;

/** Its certificates, less those that an issuer signed again after rotating. */
export function memberships(trust: Trust): Certificate[] {
  return trust.certificatesOf(trust.self).filter(({ issuer }) => trust.lineage.current(issuer) === issuer);
}

export function fleetName(trust: Trust, issuer: string): string {
  return `${trust.labelOf(issuer) ?? issuer}'s fleet`;
}

/** The issuers of the fleets that a key is in, counting the one that it could run itself. */
export function fleetsOf(trust: Trust, key: string): string[] {
  return [key, ...trust.certificatesOf(key).map(({ issuer }) => issuer)];
}

/** Says why a fleet that this node joined would not show a service of its own with these tags. */
export function ownScopeTest(trust: Trust): (tags: readonly string[]) => string | undefined {
  const scoped = memberships(trust)
    .filter(({ issuer, tags }) => tags && !trust.isRevoked(issuer, trust.self))
    .map(({ issuer, tags }) => ({ fleet: fleetName(trust, issuer), faultOf: scopeFault(tags) }));
  return (tags) => {
    for (const { fleet, faultOf } of scoped) {
      const fault = faultOf(tags);
      if (fault) return `hidden from ${fleet}: ${fault}`;
    }
    return undefined;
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
