import type { StoreChange, StoredInvite } from '../../home/store.js';
import type { JoinAnswer, JoinRequest } from '../../net/fleet.js';
import { endOf, isCertificate } from '../../trust/credentials.js';
import type { Fleet } from '../../trust/fleet.js';
import { encodeToken, secretHash } from '../../trust/token.js';
import { DAY } from '../../util/duration.js';
import { LeylineError } from '../../util/errors.js';
import type { Log } from '../../util/log.js';
import { randomId } from '../../util/random.js';
import { quote } from '../../util/text.js';
import { hostName, type Authority, type FleetChoice, type Terms } from './authority.js';

const INVITE_ID_DIGITS = 12;

export interface InviteTerms extends Terms, FleetChoice {
  expires: number;
  uses: number;
}

export interface OpenInvite extends Terms {
  id: string;
  expiresAt: number;
  usesLeft: number;
}

const usesLeftOf = ({ uses, usedBy = [] }: StoredInvite): number => uses - usedBy.length;

function shown(hash: string, invite: StoredInvite): OpenInvite {
  const { expiresAt, valid, tags, roles, readOnly } = invite;
  return { id: hash.slice(0, INVITE_ID_DIGITS), expiresAt, usesLeft: usesLeftOf(invite), valid, tags, roles, readOnly };
}

const badToken = (why: string): LeylineError =>
  new LeylineError('refused', `the token ${why}`, 'Ask for a new one from: leyline invite');
const badKey = (why: string): LeylineError =>
  new LeylineError(
    'refused',
    `this key ${why}`,
    'To join under a new key, stop the node and run: leyline keys gen --force',
  );

/** Makes invites, and certifies those who bring one back. An invite is known only to the node that made it. */
export class Issuer {
  constructor(
    private readonly authority: Authority,
    private readonly log: Log,
  ) {
    const { trust, store } = authority;
    trust.on('drop', (statements) => {
      for (const { member } of statements.filter(isCertificate))
        if (store.table('redemptions').has(member) && trust.membershipsOf(member).length === 0)
          store.note(['redemptions', member]);
    });
  }

  invite(
    { expires, fleet: named, newFleet, ...terms }: InviteTerms,
    addresses: string[],
  ): Promise<{ token: string; expiresAt: number; id: string }> {
    const { authority } = this;
    const { trust, store } = authority;
    return authority.inTurn(async () => {
      const fleet = authority.choose({ fleet: named, newFleet });
      const admin = fleet.issuer === trust.self ? undefined : trust.self;
      const secret = randomId();
      const expiresAt = trust.now() + expires;
      // Kept for a day past their end, so that a late joiner is told that the token expired.
      const stale = [...store.table('invites')].filter(([, invite]) => invite.expiresAt + DAY < trust.now());
      await authority.publish(
        fleet,
        [],
        [
          ...stale.map(([hash]): StoreChange => ['invites', hash]),
          ['invites', secretHash(secret), { ...terms, expiresAt, fleet: admin && fleet.issuer }],
        ],
      );
      return {
        token: encodeToken({ issuer: fleet.issuer, secret, addresses, admin, readOnly: terms.readOnly }),
        expiresAt,
        id: secretHash(secret).slice(0, INVITE_ID_DIGITS),
      };
    });
  }

  invites(): OpenInvite[] {
    const { store, trust } = this.authority;
    return [...store.table('invites')]
      .map(([hash, invite]) => shown(hash, invite))
      .filter(({ usesLeft, expiresAt }) => usesLeft > 0 && expiresAt > trust.now());
  }

  cancel(id: string): Promise<OpenInvite> {
    const { store, inTurn } = this.authority;
    return inTurn(async () => {
      const found = [...store.table('invites')].find(([hash, invite]) => shown(hash, invite).id === id.toLowerCase());
      if (!found)
        throw new LeylineError(
          'not-found',
          `there is no invite ${quote(id)}`,
          'See the open ones with: leyline trust invites',
        );
      await store.commit([['invites', found[0]]]);
      return shown(...found);
    });
  }

  redeem(member: string, request: JoinRequest): Promise<JoinAnswer> {
    return this.authority
      .inTurn(() => this.#redeem(member, request))
      .catch((error: unknown) => {
        this.log('warn', 'join refused', { key: member, reason: (error as Error).message });
        throw error;
      });
  }

  async #redeem(member: string, { secret, name: wanted }: JoinRequest): Promise<JoinAnswer> {
    const { authority } = this;
    const { store, trust } = authority;
    const hash = secretHash(secret);
    const invite = store.table('invites').get(hash);
    if (!invite) throw badToken('is unknown or was cancelled');
    if (invite.expiresAt <= trust.now()) throw badToken('has expired');
    const issuer = invite.fleet ? trust.lineage.current(invite.fleet) : trust.self;
    const fleet = authority.fleets.find((each) => each.issuer === issuer);
    if (!fleet) throw badToken('was made by a node that is no longer an admin');
    this.#checkKey(fleet, member, invite);
    const answer = { name: fleet.charter?.name ?? hostName() };

    // A key that comes again, having lost the answer, keeps its certificate and spends no second use.
    const hasUsed = store.table('redemptions').get(member) === hash || invite.usedBy?.includes(member);
    if (hasUsed && fleet.liveCertificatesOf(member, trust.now()).length > 0) return answer;
    if (usesLeftOf(invite) <= 0) throw badToken('has been used up');
    const isTaken = authority.isNameTaken(fleet, wanted, member);
    const name = isTaken ? `${wanted.slice(0, 39)}-${member.slice(0, 8)}` : wanted;
    const { usedBy = [], ...terms } = invite;
    await authority.publish(fleet, authority.admission(fleet, member, name, invite), [
      ['invites', hash, { ...terms, uses: usesLeftOf(invite) - 1 }],
      ...[...usedBy.filter((key) => trust.trusts(key)), member].map((key): StoreChange => ['redemptions', key, hash]),
    ]);
    this.log('info', 'member joined', { key: member, name });
    return answer;
  }

  #checkKey(fleet: Fleet, member: string, { valid, tags, readOnly }: Terms): void {
    const { trust } = this.authority;
    if (fleet.seatOf(member).isRevoked) throw badKey('was revoked, so a new key is needed');
    if (['blocked', 'rotated', 'key-conflict'].includes(trust.distrustOf(member) ?? ''))
      throw badKey('is not accepted');
    if (member === fleet.issuer) throw badToken("is for this key's own fleet");
    const isLimited = [valid, tags, readOnly].some(Boolean);
    if (fleet.promotionOf(member) && (isLimited || fleet.issuer !== trust.self))
      throw badToken("cannot change an admin's membership");
    // A node that does not know read-only members would go on by the earlier certificate.
    if (readOnly && fleet.about(member).some((each) => each.kind === 'certificate' && endOf(each) > trust.now()))
      throw badKey('has a certificate that lets it offer services, and the token is read-only');
  }
}
