/** This node as a member of other nodes' fleets. */
import type { Certificate } from '../model/credentials.js';
import type { Service } from '../model/service.js';
import { quote } from '../model/text.js';
import { scopeFault, type Trust } from '../model/trust.js';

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
  const scoped = memberships(trust).filter(({ issuer, tags }) => tags && !trust.isRevoked(issuer, trust.self));
  return (tags) => {
    for (const { issuer, tags: scope } of scoped) {
      const fault = scopeFault(tags, scope);
      if (fault) return `hidden from ${fleetName(trust, issuer)}: ${fault}`;
    }
    return undefined;
  };
}

export function firstOutOfScope(trust: Trust, services: Pick<Service, 'name' | 'tags'>[]): string | undefined {
  const faultOf = ownScopeTest(trust);
  const first = services.find(({ tags }) => faultOf(tags));
  return first && `${quote(first.name)} is ${faultOf(first.tags)}`;
}
