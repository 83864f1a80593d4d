/** Which credentials a node takes in, passes on and lets go of. */
import { HOUR } from '../util/duration.js';
import { endOf, isCertificate, subjectOf, type Credential, type Statement } from './credentials.js';
import { isGivenUp, ofKind, type Fleet } from './fleet.js';
import type { Ledger } from './ledger.js';
import type { Verdicts } from './verdicts.js';

/** An expired statement is passed on to nobody, and is kept this long only to say why its key is refused. */
const KEPT_AFTER_EXPIRY = HOUR;

export class Retention {
  constructor(
    private readonly self: string,
    private readonly ledger: Ledger,
    private readonly verdicts: Verdicts,
  ) {}

  /** Whether it bears on a key or a fleet that this node knows. */
  concernsUs(credential: Credential, now: number): boolean {
    if (credential.kind !== 'succession') return !this.#isLongExpired(credential, now) && this.#counts(credential);
    const { from } = credential;
    const { lineage } = this.ledger;
    return lineage.ancestors(from).some((key) => this.#knows(key)) || lineage.family(from).includes(this.self);
  }

  /** Whether a key has rotated, and nothing is known any more of it or of its family. */
  isOfLostFamily(key: string): boolean {
    const family = this.ledger.lineage.family(key);
    return family.length > 1 && !family.some((each) => this.#knows(each));
  }

  /** All that is worth passing on. */
  current(now: number): Credential[] {
    return [...this.ledger.all].filter(
      (each) => each.kind === 'succession' || (endOf(each) > now && this.#counts(each)),
    );
  }

  /** What can never count again. */
  spent(now: number): Statement[] {
    const statements = [...this.ledger.all].filter((each) => each.kind !== 'succession');
    return statements.filter((each) => this.#isLongExpired(each, now) || this.#isSuperseded(each));
  }

  /** What shows a peer who a key is: the statements about it, and the promotions and successions behind them. */
  chainOf(key: string): Credential[] {
    const { ledger } = this;
    const about = ledger.about(key).filter((each) => this.#counts(each) || each.kind === 'departure');
    const admins = [...new Set(about.filter(({ promotion }) => promotion).map(({ issuer }) => issuer))];
    const statements = [
      ...ofKind(
        admins.flatMap((admin) => ledger.directlyAbout(admin)),
        'promotion',
      ),
      ...about,
    ];
    const keys = [...new Set([...statements.map(({ issuer }) => issuer), key])];
    return [...new Set([...keys.flatMap((each) => ledger.successionsTo(each)), ...statements])];
  }

  /** Whether this node has founded a fleet, or holds a certificate that it has not given up, even a void one. */
  isInFleet(): boolean {
    const { ledger, self } = this;
    if (ledger.about(self).some((each) => isCertificate(each) && !isGivenUp(ledger, self, each))) return true;
    return [...ledger.all].some(
      (each) => each.kind !== 'succession' && each.kind !== 'departure' && each.issuer === self && !each.promotion,
    );
  }

  /** A reservation can name a key long after the key's certificate has gone. */
  #knows(key: string): boolean {
    const { ledger, verdicts } = this;
    if (key === this.self || ledger.mentions(key) || verdicts.entryFor(key)) return true;
    return verdicts.fleets.some(({ reservations }) => reservations.holders.has(key));
  }

  #counts(statement: Statement): boolean {
    const countsIn = (fleet: Fleet): boolean =>
      fleet.counts(statement) && !(isCertificate(statement) && fleet.hasCutOff(statement));
    if (statement.kind !== 'departure') return this.verdicts.fleets.some(countsIn);
    const { issuer, member, issuedAt, promotion } = statement;
    const held = this.ledger.about(member).filter(isCertificate);
    return issuer === member && !promotion && held.some((each) => each.issuedAt === issuedAt);
  }

  /** A node keeps what was said of its own key, to say why it is refused and to stay private. */
  #isAboutUs(statement: Statement): boolean {
    return this.ledger.lineage.ancestors(this.self).includes(subjectOf(statement));
  }

  #isLongExpired(statement: Statement, now: number): boolean {
    return endOf(statement) + KEPT_AFTER_EXPIRY <= now && !this.#isAboutUs(statement);
  }

  /** What an admin signed outlasts its key, though it no longer counts: the issuer may yet sign it again. */
  #isSuperseded(statement: Statement): boolean {
    const hasEnded = statement.promotion
      ? this.verdicts.fleets.some((fleet) => fleet.hasEnded(statement))
      : this.ledger.lineage.successors(statement.issuer).length > 0;
    return hasEnded && !this.#counts(statement) && !this.#isAboutUs(statement);
  }
}
