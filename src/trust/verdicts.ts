import { endOf, type Certificate } from './credentials.js';
import type { Limits, TrustEntry } from './entry.js';
import { Fleet } from './fleet.js';
import type { Ledger } from './ledger.js';
import { standingFrom, type Distrust, type Grant, type NameRule, type Standing } from './standing.js';
import { names } from './who.js';

/** A standing, and the time at which it must be worked out again. */
export interface Verdict {
  standing: Standing;
  until: number;
}

function grantOf(limits: Limits, certificate?: Certificate): Grant {
  return {
    scopes: [limits.tags, certificate?.tags].filter((tags) => tags !== undefined),
    until: Math.min(limits.expiresAt ?? Infinity, certificate?.expiresAt ?? Infinity),
    isReadOnly: certificate?.kind === 'reader',
  };
}

const refuse = (reason: Distrust): Verdict => ({ standing: { trusted: false, reason }, until: Infinity });

/** The rules of trust: what follows from a trust list, a ledger and the time. It is made anew when the first two change. */
export class Verdicts {
  /** This node's own fleet, then those whose issuers it accepts. */
  readonly fleets: Fleet[];

  constructor(
    private readonly self: string,
    private readonly entries: ReadonlyMap<string, TrustEntry>,
    private readonly ledger: Ledger,
  ) {
    const issuers = [...entries.values()].filter(({ issuer }) => issuer).map(({ publicKey }) => publicKey);
    const accepted = [...new Set(issuers.map((key) => ledger.lineage.current(key)))].filter((key) => {
      const entry = this.entryFor(key);
      return key !== self && entry?.issuer && !this.#barred(key, entry.publicKey);
    });
    const fleetOf = (issuer: string, limits: Limits): Fleet =>
      new Fleet(issuer, limits, ledger, (key) => this.#isBlocked(key));
    this.fleets = [fleetOf(self, {}), ...accepted.map((key) => fleetOf(key, this.entryFor(key)!))];
  }

  /** The entry that speaks for a key: its own, or that of the nearest key it succeeded. */
  entryFor(key: string): TrustEntry | undefined {
    return this.entries.get(this.ledger.lineage.ancestors(key).find((each) => this.entries.has(each)) ?? key);
  }

  judge(key: string, now: number): Verdict {
    const found = key === this.self ? [grantOf({})] : this.#grantsOf(key, now);
    if (typeof found === 'string') return refuse(found);
    const grants = found.filter(({ until }) => until > now);
    if (grants.length === 0) return refuse('trust-expired');
    // A membership that grants nothing here can still give roles, and those end with it.
    const statements = this.ledger.about(key).map(endOf);
    const ends = [...grants.map(({ until }) => until), ...statements.filter((end) => end > now)];
    return {
      standing: standingFrom(grants, this.#nameRule(key, now)),
      until: ends.reduce((first, end) => Math.min(first, end)),
    };
  }

  rolesOf(key: string, now: number): string[] {
    const heeded = this.fleets.filter(({ isScoped, limits }) => !isScoped && (limits.expiresAt ?? Infinity) > now);
    return [...new Set(heeded.flatMap((fleet) => fleet.rolesOf(key, now)))];
  }

  #grantsOf(key: string, now: number): Grant[] | Distrust {
    const entry = this.entryFor(key);
    const barred = entry && this.#barred(key, entry.publicKey);
    if (barred) return barred;
    const asMember = this.#grantsAsMember(key, now);
    if (!entry) return asMember;
    // An entry decides, so that allowing a member with a scope narrows it. Only a revocation beats it, and one fleet
    // cannot revoke the issuer of another.
    return asMember === 'revoked' && !entry.issuer ? asMember : [grantOf(entry)];
  }

  #grantsAsMember(key: string, now: number): Grant[] | Distrust {
    const reasons: Distrust[] = [];
    const grants: Grant[] = [];
    for (const fleet of this.fleets) {
      const { certificates, isRevoked, hasLeft } = fleet.seatOf(key);
      if (isRevoked) reasons.push('revoked');
      if (hasLeft) reasons.push('left');
      for (const certificate of isRevoked ? [] : certificates) {
        const fault = this.ledger.lineage.fault(key, certificate.member);
        if (fault) reasons.push(fault);
        else grants.push(grantOf(fleet.limits, certificate));
      }
    }
    if (reasons.includes('revoked') && !grants.some(({ until }) => until > now)) return 'revoked';
    return grants.length > 0 ? grants : (reasons.sort()[0] ?? 'untrusted');
  }

  #nameRule(key: string, now: number): NameRule | undefined {
    const { lineage } = this.ledger;
    const binds = (fleet: Fleet): boolean =>
      !fleet.isScoped || key === fleet.issuer || fleet.seatOf(key).certificates.length > 0;
    const rules = this.fleets
      .filter((fleet) => fleet.reservations.list.length > 0 && binds(fleet))
      .map((fleet) => ({ reservations: fleet.reservations, roles: fleet.rolesOf(key, now) }));
    if (rules.length === 0) return undefined;
    const line = lineage.ancestors(key).filter((each) => lineage.current(each) === key);
    return {
      isClosed: (name) =>
        rules.some(({ reservations, roles }) => {
          const reservation = reservations.governing(name);
          return reservation !== undefined && !names(reservation.for, key, roles, lineage);
        }),
      terms: JSON.stringify([line, rules.map(({ reservations, roles }) => [reservations.print, roles])]),
    };
  }

  #isBlocked(key: string): boolean {
    return this.ledger.lineage.ancestors(key).some((each) => this.entries.get(each)?.action === 'block');
  }

  /** Why a key cannot inherit what was granted to `origin`, which is the key itself or one it succeeded. */
  #barred(key: string, origin: string): Distrust | undefined {
    return this.#isBlocked(key) ? 'blocked' : this.ledger.lineage.fault(key, origin);
  }
}
