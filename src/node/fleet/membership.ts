/** This node as a member of other nodes' fleets. */
import type { Service } from '../../model/service.js';
import { endOf, isCertificate, type Statement } from '../../trust/credentials.js';
import { isGivenUp, ofKind, type Fleet } from '../../trust/fleet.js';
import { scopeFault, type Offering } from '../../trust/standing.js';
import type { Trust } from '../../trust/trust.js';
import { quote } from '../../util/text.js';

const MOST_LOOKED_AT = 2000;

/** The fleets that it has joined and not left, even if it was revoked or has expired. */
export function joinedFleets(trust: Trust): Fleet[] {
  return trust.fleets.filter((fleet) => {
    const { certificates, isRevoked, hasLeft } = fleet.seatOf(trust.self);
    return certificates.length > 0 || (isRevoked && !hasLeft);
  });
}

export function fleetName(trust: Trust, issuer: string): string {
  return issuer === trust.self ? "this node's fleet" : `${trust.labelOf(issuer) ?? issuer}'s fleet`;
}

/** A key, and then the issuers of its fleets. */
export function withIssuers(trust: Trust, key: string): string[] {
  return [key, ...trust.membershipsOf(key).map(({ fleet }) => fleet.issuer)];
}

/** Whether this node's key has a successor, as in a home restored from before a rotation. */
export function isRotatedElsewhere(trust: Trust): boolean {
  return trust.lineage.successors(trust.self).length > 0;
}

/** Why this node is no longer in a fleet, if that is so. */
export function endOfMembership(trust: Trust, fleet: Fleet): 'revoked' | 'expired' | undefined {
  const { certificates, isRevoked } = fleet.seatOf(trust.self);
  if (isRevoked) return 'revoked';
  return certificates.some((each) => endOf(each) > trust.now()) ? undefined : 'expired';
}

/** The same, for a fleet that it shared with a peer. */
export function endedWith(trust: Trust, peer: string): 'revoked' | 'expired' | undefined {
  const issuers = withIssuers(trust, peer);
  const shared = joinedFleets(trust).filter(({ issuer }) => issuers.includes(issuer));
  const ends = shared.map((fleet) => endOfMembership(trust, fleet));
  return ends.includes('revoked') ? 'revoked' : ends.reduce((a, b) => a && b, ends[0]);
}

/** A stored `WHO` as a person would type it. */
export function whoText(trust: Trust, who: string): string {
  return trust.labelOf(trust.lineage.current(who)) ?? who;
}

/** Says for whom a name is reserved, if not for this key. */
function reservationFault(trust: Trust, fleet: Fleet, key: string, name: string): string | undefined {
  const reservation = fleet.reservations.governing(name);
  if (!reservation || !fleet.nameRule(key, trust.now()).isClosed(name)) return undefined;
  return `the name ${quote(reservation.name)} is reserved for ${reservation.for.map((who) => whoText(trust, who)).join(', ')}`;
}

function faultTestIn(trust: Trust, fleet: Fleet): (service: Offering) => string | undefined {
  const live = fleet.liveCertificatesOf(trust.self, trust.now());
  if (live.length === 0 && fleet.issuer !== trust.self) return () => undefined;
  // After a rotation it can hold several certificates of one fleet, and any of them will do.
  const scopes = live.filter(({ kind }) => kind === 'certificate').map(({ tags }) => scopeFault(tags));
  if (live.length > 0 && scopes.length === 0) return () => 'this node is a read-only member';
  return ({ name, tags }) => {
    const faults = scopes.map((faultOf) => faultOf(tags));
    return (faults.every(Boolean) ? faults[0] : undefined) ?? reservationFault(trust, fleet, trust.self, name);
  };
}

/** Says why a fleet that this node is in would not show a service of its own. */
export function ownScopeTest(trust: Trust): (service: Offering) => string | undefined {
  const tests = trust.fleets.map((fleet) => [fleetName(trust, fleet.issuer), faultTestIn(trust, fleet)] as const);
  return (service) => {
    for (const [name, faultOf] of tests) {
      const fault = faultOf(service);
      if (fault) return `hidden from ${name}: ${fault}`;
    }
    return undefined;
  };
}

/** Looks at the first few thousand only, so that `status` takes no longer with more. */
export function firstOutOfScope(trust: Trust, registrations: Iterable<{ service: Service }>): string | undefined {
  const faultOf = ownScopeTest(trust);
  let room = MOST_LOOKED_AT;
  for (const { service } of registrations) {
    const fault = faultOf(service);
    if (fault) return `${quote(service.name)} is ${fault}`;
    if (--room === 0) break;
  }
  return undefined;
}

export type PutOut = 'membership-revoked' | 'membership-expired' | 'key-rotated';

/** Why it is out of every fleet that it is in, if it is, so that members no longer tell it anything. */
export function whyPutOut(trust: Trust): PutOut | undefined {
  if (isRotatedElsewhere(trust)) return trust.isInFleet ? 'key-rotated' : undefined;
  const ends = joinedFleets(trust).map((fleet) => endOfMembership(trust, fleet));
  if (ends.length === 0 || ends.includes(undefined) || trust.fleets[0]!.charter) return undefined;
  return ends.includes('revoked') ? 'membership-revoked' : 'membership-expired';
}

/** The issuers of fleets that it has joined and not left, which its trust list no longer names. */
export function unlistedIssuers(trust: Trust): string[] {
  const { ledger, lineage, self } = trust;
  const held = ledger
    .about(self)
    .filter(isCertificate)
    .filter((each) => endOf(each) > trust.now() && !isGivenUp(ledger, self, each));
  const fromIssuers = held.flatMap((each): Statement[] =>
    each.promotion ? ofKind(ledger.about(each.issuer), 'promotion') : [each],
  );
  const issuers = new Set(fromIssuers.map(({ issuer }) => lineage.current(issuer)));
  return [...issuers].filter((key) => key !== self && !trust.entryFor(key));
}
