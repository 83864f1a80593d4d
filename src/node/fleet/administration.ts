/** What an issuer or an admin does to the members and names of a fleet. */
import { LIMITS } from '../../model/limits.js';
import {
  WHOLE_FLEET,
  credentialId,
  draftOf,
  endOf,
  isCertificate,
  isDated,
  latest,
  subjectOf,
  type Draft,
  type Statement,
} from '../../trust/credentials.js';
import { isForAdmins, ofKind, type Fleet } from '../../trust/fleet.js';
import { nameIn, soleKey } from '../../trust/labels.js';
import { MOST_RESERVATIONS, reservedForm } from '../../trust/reservations.js';
import { LeylineError, invalid } from '../../util/errors.js';
import { randomId } from '../../util/random.js';
import { quote } from '../../util/text.js';
import type { Authority, FleetChoice } from './authority.js';
import { memberOf, type Member } from './members.js';

/** What became of the statements of an admin that is one no longer. */
export interface Handover {
  kept: Statement[];
  voided: Statement[];
}

interface Found {
  fleet: Fleet;
  key: string;
  member: Member;
}

/** A name means the member that `trust members` shows under it, even if a local label is the same. */
function find({ trust, fleets }: Authority, text: string): Found {
  const certificates = [...trust.ledger.all].filter(isCertificate).filter(({ name }) => name === text);
  const namesakes = certificates
    .map(({ member }) => trust.lineage.current(member))
    .filter((key) => fleets.some((fleet) => nameIn(fleet, key) === text));
  const key = soleKey(trust, namesakes, text, 'MEMBER') ?? trust.lineage.current(trust.resolve(text, 'MEMBER'));
  for (const fleet of fleets) {
    const member = memberOf(trust, fleet, key);
    if (member) return { fleet, key, member };
  }
  throw new LeylineError(
    'not-found',
    `${trust.labelOf(key) ?? key} is not in a fleet of which this node is the issuer or an admin`,
    `Run this on one of those. To refuse the key here only: leyline trust block ${key}`,
  );
}

function requireIssuer({ trust }: Authority, { fleet }: Found, what: string): void {
  if (fleet.issuer !== trust.self)
    throw new LeylineError(
      'refused',
      `only the issuer can ${what}`,
      `Run this on ${trust.labelOf(fleet.issuer) ?? 'it'}.`,
    );
}

function requireActive({ name, state }: Member): void {
  if (state !== 'active') throw new LeylineError('conflict', `${name} is not an active member (${state})`);
}

/**
 * Parts what an admin signed into what the issuer signs again and what becomes void. It goes by when the issuer heard of
 * each statement, since a thief can write any date.
 */
function handoverOf({ trust, store }: Authority, { fleet, key }: Found, stolenFor = 0): Handover {
  const appointment = fleet.appointmentOf(key);
  const id = appointment?.kind === 'promotion' ? appointment.id : undefined;
  const now = trust.now();
  const statements = [...trust.ledger.all].filter((each) => each.kind !== 'succession');
  const keys = trust.lineage.family(key);
  const signed = statements.filter(
    (each) => id && each.promotion === id && keys.includes(each.issuer) && isForAdmins(each) && endOf(each) > now,
  );
  const isRightful = (statement: Statement): boolean => {
    const subject = trust.lineage.current(subjectOf(statement));
    // What it said against an admin never counted, and must not begin to.
    if (statement.kind !== 'roles' && (subject === fleet.issuer || fleet.promotionOf(subject))) return false;
    if (isDated(statement) && statement.issuedAt > now + LIMITS.clockSkew) return false;
    return stolenFor === 0 || (store.table('heard').get(credentialId(statement)) ?? now) < now - stolenFor;
  };
  const kept = new Set(signed.filter(isRightful));
  // An admin that rotates signs everything again, so one thing can have been said under several keys.
  const said = (statement: Statement): string => JSON.stringify(draftOf(statement));
  const keptTexts = new Map([...kept].map((each) => [said(each), each]));
  const voided = new Map(signed.filter((each) => !keptTexts.has(said(each))).map((each) => [said(each), each]));
  return { kept: [...keptTexts.values()], voided: [...voided.values()] };
}

/** The demotion, and what the issuer takes over. Each keeps its date, so it replaces nothing that was said later. */
function dismissal(authority: Authority, { fleet, key }: Found, { kept }: Handover): Draft[] {
  const appointment = fleet.appointmentOf(key);
  if (appointment?.kind !== 'promotion') return [];
  const issuedAt = authority.dateAfter([appointment]);
  return [...kept.map(draftOf), { kind: 'demotion', member: appointment.member, issuedAt }];
}

/** Revokes the keys that it succeeded as well, or whoever holds one of those could rotate to another. */
export function revoke(authority: Authority, text: string, stolenFor?: number): Promise<{ member: Member } & Handover> {
  return authority.inTurn(async () => {
    const { trust } = authority;
    const found = find(authority, text);
    const { fleet, key } = found;
    if (key === fleet.issuer) throw invalid('an issuer cannot be revoked');
    if (fleet.appointmentOf(key)?.kind === 'promotion') requireIssuer(authority, found, 'revoke an admin');
    else if (stolenFor) throw invalid(`--since is for an admin, and ${found.member.name} is not one`);
    const handover = handoverOf(authority, found, stolenFor);
    const revocations = trust.lineage.ancestors(key).map((member): Draft => ({ kind: 'revocation', member }));
    await authority.publish(fleet, [...dismissal(authority, found, handover), ...revocations]);
    return { member: memberOf(trust, fleet, key)!, ...handover };
  });
}

export function promote(authority: Authority, text: string): Promise<Member> {
  return authority.inTurn(async () => {
    const found = find(authority, text);
    const { fleet, key, member } = found;
    requireIssuer(authority, found, 'promote');
    if (member.kind === 'admin') return member;
    requireActive(member);
    if (member.kind !== 'member' || member.expiresAt || member.tags)
      throw invalid(
        `${member.name} cannot be an admin, which must be a member with no limits`,
        'It can join again, with a token that has no --valid, --tag or --read-only.',
      );
    // From now on only the issuer's word about it counts, so the issuer takes over what an admin said.
    const about = fleet.about(key);
    const basis = [latest(about.filter(isCertificate)), latest(ofKind(about, 'cutoff'))];
    await authority.publish(fleet, [
      ...basis.flatMap((each) => (each?.promotion ? draftOf(each) : [])),
      { kind: 'promotion', member: key, id: randomId(), issuedAt: authority.dateAfter(ofKind(about, 'demotion')) },
    ]);
    return memberOf(authority.trust, fleet, key)!;
  });
}

export function demote(authority: Authority, text: string, stolenFor?: number): Promise<{ member: Member } & Handover> {
  return authority.inTurn(async () => {
    const found = find(authority, text);
    const { fleet, key, member } = found;
    requireIssuer(authority, found, 'demote');
    if (fleet.appointmentOf(key)?.kind !== 'promotion')
      throw new LeylineError('not-found', `${member.name} is not an admin`, 'See who is with: leyline trust members');
    const handover = handoverOf(authority, found, stolenFor);
    await authority.publish(fleet, dismissal(authority, found, handover));
    return { member: memberOf(authority.trust, fleet, key)!, ...handover };
  });
}

export function assign(authority: Authority, text: string, roles: string[]): Promise<Member> {
  return authority.inTurn(async () => {
    const { fleet, key, member } = find(authority, text);
    requireActive(member);
    const issuedAt = authority.dateAfter(fleet.about(key));
    await authority.publish(fleet, [{ kind: 'roles', member: key, roles, issuedAt, expiresAt: member.expiresAt }]);
    return memberOf(authority.trust, fleet, key)!;
  });
}

/** Keeps a name for some stored `WHO`s or, with none, releases it. Resolves to the name as it is reserved. */
export function reserve(authority: Authority, typed: string, who: string[], choice: FleetChoice): Promise<string> {
  return authority.inTurn(async () => {
    const fleet = authority.choose(choice);
    const name = reservedForm(typed);
    const { list } = fleet.reservations;
    const isReserved = list.some((each) => each.name === name);
    if (who.length === 0 && !isReserved)
      throw new LeylineError(
        'not-found',
        `${quote(typed)} is not reserved`,
        'See what is with: leyline trust reserved',
      );
    if (!isReserved && list.length >= MOST_RESERVATIONS)
      throw invalid(`a fleet can reserve at most ${MOST_RESERVATIONS} names`, 'Use * to cover several with one.');
    const earlier = ofKind(fleet.about(WHOLE_FLEET), 'reservation').filter((each) => each.name === name);
    await authority.publish(fleet, [{ kind: 'reservation', name, for: who, issuedAt: authority.dateAfter(earlier) }]);
    return name;
  });
}
