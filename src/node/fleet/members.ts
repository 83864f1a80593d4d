/** Who is in a fleet, as `trust members` shows it. */
import type { Registry } from '../../registry/registry.js';
import { isCertificate, latest } from '../../trust/credentials.js';
import type { Fleet } from '../../trust/fleet.js';
import { nameIn } from '../../trust/labels.js';
import type { Trust } from '../../trust/trust.js';

export interface Member {
  publicKey: string;
  name: string;
  /** The key of its fleet's issuer. */
  fleet: string;
  kind: 'issuer' | 'admin' | 'member' | 'read-only' | 'pass';
  /** `active`, or why the member is not trusted. */
  state: string;
  roles: string[];
  joinedAt?: number;
  expiresAt?: number;
  tags?: string[];
}

/** What a running node knows of a member's node. */
export interface Liveness {
  up: boolean;
  /** When its node started, if it is up. */
  since?: number;
  /** When this node was last linked to it, if it is down. */
  lastSeen?: number;
  version?: string;
  /** How many of its services are shown here. */
  services: number;
}

function stateOf(trust: Trust, fleet: Fleet, key: string): string {
  const { isRevoked, hasLeft } = fleet.seatOf(key);
  if (isRevoked) return 'revoked';
  if (hasLeft) return 'left';
  const distrust = trust.distrustOf(key)?.replace('trust-', '');
  return (
    distrust ?? (key === fleet.issuer || fleet.liveCertificatesOf(key, trust.now()).length > 0 ? 'active' : 'expired')
  );
}

/** Undefined for a key that is not in the fleet, and has not lately been. */
export function memberOf(trust: Trust, fleet: Fleet, publicKey: string): Member | undefined {
  const common = {
    publicKey,
    name: nameIn(fleet, publicKey) ?? trust.labelOf(publicKey) ?? publicKey.slice(0, 12),
    fleet: fleet.issuer,
    state: stateOf(trust, fleet, publicKey),
    roles: fleet.rolesOf(publicKey, trust.now()),
  };
  if (publicKey === fleet.issuer) return { ...common, kind: 'issuer' };
  const certificate = latest(fleet.about(publicKey).filter(isCertificate));
  if (!certificate) return undefined;
  const { issuedAt: joinedAt, expiresAt, tags } = certificate;
  const terms = { ...common, joinedAt, expiresAt, tags };
  if (certificate.kind === 'reader') return { ...terms, kind: certificate.pass ? 'pass' : 'read-only' };
  return { ...terms, kind: fleet.promotionOf(publicKey) ? 'admin' : 'member' };
}

/** The issuer, and then the members in the order in which they joined. */
export function membersOf(trust: Trust, fleet: Fleet): Member[] {
  const keys = new Set([fleet.issuer, ...trust.ledger.subjects.map((key) => trust.lineage.current(key))]);
  const members = [...keys].flatMap((key) => memberOf(trust, fleet, key) ?? []);
  return members.sort((a, b) => (a.joinedAt ?? 0) - (b.joinedAt ?? 0));
}

export function livenessOf({ holdings }: Registry, key: string, lastSeen: number | undefined): Liveness {
  const holding = holdings.get(key);
  const up = Boolean(holding?.reachable && holding.presence?.running);
  let services = 0;
  for (const { shown } of holding?.services.values() ?? []) services += Number(shown);
  const { since, software } = holding?.node ?? {};
  return { up, ...(up ? { since } : { lastSeen: holding?.lostAt ?? lastSeen }), version: software, services };
}
