import { endOf, type Certificate } from './credentials.js';
import type { Limits, TrustEntry } from './entry.js';
import { Fleet } from './fleet.js';
import type { Ledger } from './ledger.js';
import { standingFrom, type Distrust, type Grant, type NameRule, type Standing } from './standing.js';

/** A standing, and the time at which it must be worked out again. */
export interface Verdict {
  standing: Standing;
  until: number;
}

/** A grant, before the reservations that bind it are known. */
interface Ground extends Omit<Grant, 'names'> {
  /** The fleet that it comes from, if any. */
  fleet?: Fleet;
}

const endOfLimits = ({ expiresAt }: Limits): number => expiresAt ?? Infinity;

function groundOf(limits: Limits, fleet?: Fleet, certificate?: Certificate): Ground {
  return {
    fleet,
    scopes: [limits.tags, certificate?.tags].filter((tags) => tags !== undefined),
    until: Math.min(endOfLimits(limits), certificate?.expiresAt ?? Infinity),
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
    const found = key === this.self ? [groundOf({})] : this.#groundsOf(key, now);
    if (typeof found === 'string') return refuse(found);
    const grounds = found.filter(({ until }) => until > now);
    if (grounds.length === 0) return refuse('trust-expired');
    // A membership or a fleet that grants nothing here can still give roles and reserve names, and those end with it.
    const ends = [
      ...grounds.map(({ until }) => until),
      ...this.ledger.about(key).map(endOf),
      ...this.fleets.map(({ limits }) => endOfLimits(limits)),
    ];
    return {
      standing: standingFrom(grounds.map((ground) => ({ ...ground, names: this.#nameRules(key, ground, now) }))),
      until: ends.filter((end) => end > now).reduce((first, end) => Math.min(first, end), Infinity),
    };
  }

  rolesOf(key: string, now: number): string[] {
    return [...new Set(this.#heeded(now).flatMap((fleet) => fleet.rolesOf(key, now)))];
  }

  /** The fleets whose roles and reservations count for every key. */
  #heeded(now: number): Fleet[] {
    return this.fleets.filter(({ isScoped, limits }) => !isScoped && endOfLimits(limits) > now);
  }

  #groundsOf(key: string, now: number): Ground[] | Distrust {
    const entry = this.entryFor(key);
    const barred = entry && this.#barred(key, entry.publicKey);
    if (barred) return barred;
    const asMember = this.#groundsAsMember(key, now);
    if (!entry) return asMember;
    // An entry decides, so that allowing a member with a scope narrows it. Only a revocation beats it, and one fleet
    // cannot revoke the issuer of another.
    if (asMember === 'revoked' && !entry.issuer) return asMember;
    const founded = this.fleets.find(({ issuer }) => issuer === key);
    return [groundOf(entry, founded)];
  }

  #groundsAsMember(key: string, now: number): Ground[] | Distrust {
    const reasons: Distrust[] = [];
    const grounds: Ground[] = [];
    for (const fleet of this.fleets) {
      const { certificates, isRevoked, hasLeft } = fleet.seatOf(key);
      if (isRevoked) reasons.push('revoked');
      if (hasLeft) reasons.push('left');
      for (const certificate of isRevoked ? [] : certificates) {
        const fault = this.ledger.lineage.fault(key, certificate.member);
        if (fault) reasons.push(fault);
        else grounds.push(groundOf(fleet.limits, fleet, certificate));
      }
    }
    if (reasons.includes('revoked') && !grounds.some(({ until }) => until > now)) return 'revoked';
    return grounds.length > 0 ? grounds : (reasons.sort()[0] ?? 'untrusted');
  }

  /** An issuer can certify any key unasked, so a scoped fleet's reservations bind only the trust that it gives. */
  #nameRules(key: string, ground: Ground, now: number): NameRule[] {
    const binding = [...this.#heeded(now), ...(ground.fleet?.isScoped ? [ground.fleet] : [])];
    return binding.filter(({ reservations }) => reservations.list.length > 0).map((fleet) => fleet.nameRule(key, now));
  }

  #isBlocked(key: string): boolean {
    return this.ledger.lineage.ancestors(key).some((each) => this.entries.get(each)?.action === 'block');
  }

  /** Why a key cannot inherit what was granted to `origin`, which is the key itself or one it succeeded. */
  #barred(key: string, origin: string): Distrust | undefined {
    return this.#isBlocked(key) ? 'blocked' : this.ledger.lineage.fault(key, origin);
  }
}
