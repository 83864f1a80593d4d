import {
  WHOLE_FLEET,
  endOf,
  isCertificate,
  latest,
  type Certificate,
  type Statement,
  type StatementOf,
} from './credentials.js';
import type { Limits } from './entry.js';
import type { Ledger } from './ledger.js';
import { Reservations } from './reservations.js';
import type { NameRule } from './standing.js';
import { names } from './who.js';

/** What one fleet says of one key. */
export interface Seat {
  /** The latest for the key and for each that it succeeded, less those given up. They may have expired. */
  certificates: Certificate[];
  isRevoked: boolean;
  hasLeft: boolean;
  /** The statement that gives its roles. */
  assignment?: StatementOf<'roles'>;
}

export function ofKind<Kind extends Statement['kind']>(statements: Statement[], ...kinds: Kind[]): StatementOf<Kind>[] {
  return statements.filter(({ kind }) => kinds.includes(kind as Kind)) as StatementOf<Kind>[];
}

/** Whether a statement is of a kind that an admin may make. */
export function isForAdmins({ kind }: Statement): boolean {
  return ['certificate', 'reader', 'revocation', 'cutoff', 'roles', 'reservation'].includes(kind);
}

/**
 * What follows from the ledger for the fleet of one issuer. Who is an admin depends on the issuer's word alone, and all
 * else on the issuer's and the present admins', so the order in which statements arrive makes no difference.
 */
export class Fleet {
  #reservations?: Reservations;

  /** @param limits what this node's trust list sets for the fleet's members. */
  constructor(
    readonly issuer: string,
    readonly limits: Limits,
    private readonly ledger: Ledger,
    private readonly isBlocked: (key: string) => boolean,
  ) {}

  /** A node that accepts only some tags from a fleet takes its word only about its members' services. */
  get isScoped(): boolean {
    return this.limits.tags !== undefined;
  }

  get charter(): StatementOf<'charter'> | undefined {
    return ofKind(this.#byIssuerAbout(WHOLE_FLEET), 'charter')[0];
  }

  /** Kept once worked out, so a `Fleet` is made anew when the ledger has changed. */
  get reservations(): Reservations {
    return (this.#reservations ??= new Reservations(ofKind(this.about(WHOLE_FLEET), 'reservation')));
  }

  /** The issuer's last word on whether a key is an admin. */
  appointmentOf(key: string): StatementOf<'promotion' | 'demotion'> | undefined {
    return latest(ofKind(this.#byIssuerAbout(key), 'promotion', 'demotion'));
  }

  /** Defined while the key is an admin. */
  promotionOf(key: string): StatementOf<'promotion'> | undefined {
    const appointment = this.appointmentOf(key);
    if (appointment?.kind !== 'promotion') return undefined;
    const isRevoked = ofKind(this.#byIssuerAbout(key), 'revocation').length > 0;
    const isBarred = this.isBlocked(key) || this.ledger.lineage.fault(key, appointment.member);
    return isRevoked || isBarred ? undefined : appointment;
  }

  /** Whether the statement's signer speaks for this fleet now. A key that has been rotated does not. */
  counts(statement: Statement): boolean {
    const { kind, issuer, promotion } = statement;
    if (kind === 'departure') return false;
    if (promotion === undefined) return issuer === this.issuer;
    return isForAdmins(statement) && this.promotionOf(issuer)?.id === promotion;
  }

  /** Whether an admin made the statement under a promotion that the issuer has since ended. */
  hasEnded({ issuer, promotion }: Statement): boolean {
    const appointment = promotion && this.appointmentOf(issuer);
    return Boolean(appointment && (appointment.kind === 'demotion' || appointment.id !== promotion));
  }

  /** Whether the issuer has voided a certificate by a cutoff. */
  hasCutOff({ member, issuedAt }: Certificate): boolean {
    return ofKind(this.#byIssuerAbout(member), 'cutoff').some((cutoff) => cutoff.issuedAt > issuedAt);
  }

  /** The statements about a key that count. An admin can change only the roles of another admin, or of the issuer. */
  about(key: string): Statement[] {
    const statements = this.ledger.about(key).filter((each) => this.counts(each));
    if (statements.every(({ promotion }) => promotion === undefined)) return statements;
    const isProtected = key === this.issuer || this.promotionOf(key) !== undefined;
    return isProtected ? statements.filter(({ kind, promotion }) => !promotion || kind === 'roles') : statements;
  }

  seatOf(key: string): Seat {
    const statements = this.about(key);
    const cutoff = latest(ofKind(statements, 'cutoff'))?.issuedAt ?? 0;
    const issued = statements.filter(isCertificate).filter(({ issuedAt }) => issuedAt >= cutoff);
    const line = this.ledger.lineage.ancestors(key);
    const newest = line.flatMap((each) => latest(issued.filter(({ member }) => member === each)) ?? []);
    const certificates = newest.filter((each) => !isGivenUp(this.ledger, key, each));
    // Roles end with the certificate that they were given for.
    const since = latest(newest)?.issuedAt ?? 0;
    return {
      certificates,
      isRevoked: key !== this.issuer && ofKind(statements, 'revocation').length > 0,
      hasLeft: newest.length > 0 && certificates.length === 0,
      assignment: latest(ofKind(statements, 'roles').filter(({ issuedAt }) => issuedAt >= since)),
    };
  }

  /** The certificates that make the key a member at that time. */
  liveCertificatesOf(key: string, now: number): Certificate[] {
    const { certificates, isRevoked } = this.seatOf(key);
    const { lineage } = this.ledger;
    return isRevoked ? [] : certificates.filter((each) => endOf(each) > now && !lineage.fault(key, each.member));
  }

  rolesOf(key: string, now: number): string[] {
    const { assignment } = this.seatOf(key);
    if (!assignment || endOf(assignment) <= now) return [];
    return key === this.issuer || this.liveCertificatesOf(key, now).length > 0 ? assignment.roles : [];
  }

  nameRule(key: string, now: number): NameRule {
    const { reservations } = this;
    const { lineage } = this.ledger;
    const roles = this.rolesOf(key, now);
    const line = lineage.ancestors(key).filter((each) => lineage.current(each) === key);
    return {
      isClosed(name) {
        const reservation = reservations.governing(name);
        return reservation !== undefined && !names(reservation.for, key, roles, lineage);
      },
      terms: JSON.stringify([line, reservations.print, roles]),
    };
  }

  #byIssuerAbout(key: string): Statement[] {
    return this.ledger.directlyAbout(key).filter(({ issuer }) => issuer === this.issuer);
  }
}

/** Only the key that is in use can leave, or whoever held a retired one could put its successor out. */
export function isGivenUp(ledger: Ledger, key: string, certificate: Certificate): boolean {
  return ofKind(ledger.directlyAbout(key), 'departure').some(
    ({ issuer, issuedAt }) => issuer === key && issuedAt === certificate.issuedAt,
  );
}
