import { hostname } from 'node:os';
import pLimit from 'p-limit';
import type { Store, StoreChange, StoredInvite } from '../../home/store.js';
import { certify, credentialId, revoke, type Certificate, type Credential } from '../../trust/credentials.js';
import { LeylineError, invalid } from '../../util/errors.js';
import type { Identity } from '../../model/keys.js';
import { DAY } from '../../util/duration.js';
import type { Log } from '../../util/log.js';
import { quote } from '../../util/text.js';
import { encodeToken, secretHash } from '../../trust/token.js';
import type { JoinAnswer, JoinRequest } from '../../net/fleet.js';
import type { Registry } from '../../registry/registry.js';
import { randomId } from '../../util/random.js';

const INVITE_ID_DIGITS = 12;
const MEMBERS_SHOWN_TO_NEWCOMER = 32;

export interface InviteTerms {
  expires: number;
  uses: number;
  valid?: number;
  tags?: string[];
}

export interface OpenInvite {
  id: string;
  expiresAt: number;
  usesLeft: number;
  valid?: number;
  tags?: string[];
}

export interface Member {
  publicKey: string;
  name: string;
  /** `active`, or why the member is not trusted. */
  state: string;
  joinedAt: number;
  expiresAt?: number;
  tags?: string[];
}

export function hostName(): string {
  return /[A-Za-z0-9][\w-]{0,31}/.exec(hostname())?.[0] ?? 'node';
}

export function storing(credential: Credential): StoreChange {
  return ['credentials', credentialId(credential), credential];
}

/** This node's part as the issuer of its own fleet. One change at a time, so that racing joins cannot share a use. */
export class Issuer {
  readonly #inTurn = pLimit(1);

  constructor(
    private readonly identity: Identity,
    private readonly store: Store,
    private readonly registry: Registry,
    private readonly log: Log,
  ) {}

  get #now(): number {
    return this.registry.clock.source.wall();
  }

  invite(
    { expires, ...terms }: InviteTerms,
    addresses: string[],
  ): Promise<{ token: string; expiresAt: number; id: string }> {
    return this.#inTurn(async () => {
      const secret = randomId();
      const expiresAt = this.#now + expires;
      // Kept for a day past their end, so that a late joiner is told that the token expired.
      const stale = [...this.store.table('invites')].filter(([, invite]) => invite.expiresAt + DAY < this.#now);
      await this.store.commit([
        ...stale.map(([hash]): StoreChange => ['invites', hash]),
        ['invites', secretHash(secret), { ...terms, expiresAt, usedBy: [] }],
      ]);
      return {
        token: encodeToken({ issuer: this.identity.publicKey, secret, addresses }),
        expiresAt,
        id: secretHash(secret).slice(0, INVITE_ID_DIGITS),
      };
    });
  }

  invites(): OpenInvite[] {
    return [...this.store.table('invites')]
      .map(([hash, invite]) => shown(hash, invite))
      .filter(({ usesLeft, expiresAt }) => usesLeft > 0 && expiresAt > this.#now);
  }

  cancel(id: string): Promise<OpenInvite> {
    return this.#inTurn(async () => {
      const found = [...this.store.table('invites')].find(
        ([hash, invite]) => shown(hash, invite).id === id.toLowerCase(),
      );
      if (!found)
        throw new LeylineError(
          'not-found',
          `there is no invite ${quote(id)}`,
          'See the open ones with: leyline trust invites',
        );
      await this.store.commit([['invites', found[0]]]);
      return shown(...found);
    });
  }

  redeem(member: string, { secret, name }: JoinRequest): Promise<JoinAnswer> {
    return this.#inTurn(async () => {
      const { trust, holdings } = this.registry;
      const hash = secretHash(secret);
      const invite = this.store.table('invites').get(hash);
      const refusal = this.#refusal(invite, member);
      if (refusal || !invite) {
        this.log('warn', 'join refused', { key: member, reason: refusal?.message });
        throw refusal!;
      }
      // A key that comes again, having lost the answer, gets the same certificate and spends no second use.
      if (!invite.usedBy.includes(member)) {
        const others = this.members().filter(({ publicKey, state }) => publicKey !== member && state !== 'revoked');
        const previous = trust.credentials.get(`certificate/${trust.self}/${member}`) as Certificate | undefined;
        const certificate = certify(this.identity, {
          member,
          name: others.some((other) => other.name === name) ? `${name.slice(0, 39)}-${member.slice(0, 8)}` : name,
          issuedAt: Math.max(this.#now, (previous?.issuedAt ?? 0) + 1),
          expiresAt: invite.valid && this.#now + invite.valid,
          tags: invite.tags,
        });
        await this.#publish([certificate], [['invites', hash, { ...invite, usedBy: [...invite.usedBy, member] }]]);
        this.log('info', 'member joined', { key: member, name: certificate.name });
      }
      const running = [...holdings.values()].filter(
        ({ key, reachable, presence }) => reachable && presence?.running && key !== trust.self,
      );
      return {
        name: hostName(),
        members: running
          .slice(-MEMBERS_SHOWN_TO_NEWCOMER)
          .map(({ key, presence }) => ({ key, addresses: presence!.multiaddrs })),
      };
    });
  }

  /** This issuer's certificates. */
  certificates(): Certificate[] {
    const { credentials, self } = this.registry.trust;
    return [...credentials.values()]
      .filter((each) => each.kind === 'certificate')
      .filter(({ issuer }) => issuer === self);
  }

  members(): Member[] {
    const { trust } = this.registry;
    const byKey = new Map(
      this.certificates().map((certificate) => [trust.lineage.current(certificate.member), certificate]),
    );
    return [...byKey].map(([publicKey, { name, issuedAt, expiresAt, tags }]) => {
      const state = trust.isRevoked(trust.self, publicKey)
        ? 'revoked'
        : (trust.distrustOf(publicKey)?.replace('trust-', '') ?? 'active');
      return { publicKey, name, state, joinedAt: issuedAt, expiresAt, tags };
    });
  }

  /** Revokes the keys that it succeeded as well, or whoever holds one of those could rotate to another. */
  revoke(text: string): Promise<Member> {
    return this.#inTurn(async () => {
      const { trust } = this.registry;
      // A name means the member that "trust members" shows under it, even if a local label is the same.
      const key = this.members().findLast(({ name }) => name === text)?.publicKey ?? trust.resolve(text, 'KEY');
      if (key === trust.self) throw invalid('an issuer cannot revoke itself');
      const line = trust.lineage.ancestors(key);
      const find = (): Member | undefined =>
        this.members().find(({ publicKey }) => line.some((each) => trust.lineage.current(each) === publicKey));
      if (!find())
        throw new LeylineError(
          'not-found',
          `${trust.labelOf(key) ?? key} is not a member of this node's fleet`,
          `Only its issuer can revoke it. To refuse it here: leyline trust block ${key}`,
        );
      await this.#publish(line.map((member) => revoke(this.identity, member)));
      return find()!;
    });
  }

  #refusal(invite: StoredInvite | undefined, member: string): LeylineError | undefined {
    const { trust } = this.registry;
    const badToken = (why: string): LeylineError =>
      new LeylineError('refused', `the token ${why}`, 'Ask for a new one from: leyline invite');
    const badKey = (why: string): LeylineError =>
      new LeylineError(
        'refused',
        `this key ${why}`,
        'To join under a new key, stop the node and run: leyline keys gen --force',
      );
    if (!invite) return badToken('is unknown or was cancelled');
    if (invite.expiresAt <= this.#now) return badToken('has expired');
    if (trust.isRevoked(trust.self, member)) return badKey('was revoked, so a new key is needed');
    if (['blocked', 'rotated', 'key-conflict'].includes(trust.distrustOf(member) ?? ''))
      return badKey('is not accepted');
    const isUsedUp = invite.usedBy.length >= invite.uses && !invite.usedBy.includes(member);
    return isUsedUp ? badToken('has been used up') : undefined;
  }

  async #publish(credentials: Credential[], also: StoreChange[] = []): Promise<void> {
    await this.store.commit([...credentials.map(storing), ...also]);
    this.registry.trust.learn(credentials);
  }
}

function shown(hash: string, { expiresAt, uses, usedBy, valid, tags }: StoredInvite): OpenInvite {
  return { id: hash.slice(0, INVITE_ID_DIGITS), expiresAt, usesLeft: uses - usedBy.length, valid, tags };
}
