import { hostname } from 'node:os';
import pLimit from 'p-limit';
import type { Store, StoreChange } from '../../home/store.js';
import type { Identity } from '../../model/keys.js';
import {
  credentialId,
  declare,
  endOf,
  isCertificate,
  isCredential,
  isDated,
  type Credential,
  type Draft,
  type Statement,
} from '../../trust/credentials.js';
import type { Fleet } from '../../trust/fleet.js';
import { learnInSlices } from '../../trust/learning.js';
import type { Trust } from '../../trust/trust.js';
import { DAY } from '../../util/duration.js';
import { LeylineError, invalid } from '../../util/errors.js';
import { mapInSlices } from '../../util/slices.js';
import { quote } from '../../util/text.js';
import { fleetName, joinedFleets } from './membership.js';

const FURTHEST_AHEAD = 100 * 366 * DAY;

/** On what terms a key becomes a member. */
export interface Terms {
  valid?: number;
  tags?: string[];
  roles?: string[];
  readOnly?: boolean;
}

/** How a command names the fleet that it is for. */
export interface FleetChoice {
  fleet?: string;
  newFleet?: boolean;
}

export function hostName(): string {
  return /[A-Za-z0-9][\w-]{0,31}/.exec(hostname())?.[0] ?? 'node';
}

export function storing(credential: Credential): StoreChange {
  return ['credentials', credentialId(credential), credential];
}

const dateOf = (statement: Statement): number => (isDated(statement) ? statement.issuedAt : 0);

/** This node's right to sign for a fleet, as its issuer or as an admin. */
export class Authority {
  /** One change at a time, so that racing joins cannot share a use. */
  readonly inTurn = pLimit(1);

  constructor(
    readonly identity: Identity,
    readonly store: Store,
    readonly trust: Trust,
  ) {}

  get ownFleet(): Fleet {
    return this.trust.fleets[0]!;
  }

  /** The fleets that it may sign for. Its own counts once it has been founded. */
  get fleets(): Fleet[] {
    const { fleets, self } = this.trust;
    return fleets.filter((fleet) => (fleet.issuer === self ? this.#isIssuer : fleet.promotionOf(self)));
  }

  /** The fleet that a command is for. A node that is in none founds its own. */
  choose({ fleet, newFleet }: FleetChoice): Fleet {
    const { trust, fleets } = this;
    if (newFleet) return this.ownFleet;
    const issuer = fleet === undefined ? undefined : trust.resolve(fleet, '--fleet');
    const [chosen, other] = fleets.filter((each) => !issuer || each.issuer === issuer);
    if (other && chosen!.issuer !== trust.self)
      throw invalid('this node is an admin of several fleets', 'Name one by its issuer, with --fleet.');
    if (chosen) return chosen;
    if (fleet !== undefined) throw invalid(`--fleet: this node is not an admin of the fleet of ${quote(fleet)}`);
    const [joined] = joinedFleets(trust);
    if (!joined) return this.ownFleet;
    throw invalid(
      `this node is a member of ${fleetName(trust, joined.issuer)}, and not an admin`,
      'Run this on the issuer or an admin. To start a separate fleet here: leyline invite --new-fleet',
    );
  }

  /** A date for a statement that is to replace these. Dates run out, so an admin may not lead others to the last. */
  dateAfter(earlier: Statement[]): number {
    const { trust } = this;
    const dated = earlier.filter(isDated);
    const absurd = dated.find(({ promotion, issuedAt }) => promotion && issuedAt > trust.now() + FURTHEST_AHEAD);
    if (absurd)
      throw new LeylineError(
        'conflict',
        `${trust.labelOf(absurd.issuer) ?? absurd.issuer} has dated a change over a century ahead`,
        `Its key may be stolen. On the issuer: leyline trust demote ${absurd.issuer}`,
      );
    return dated.reduce((date, { issuedAt }) => Math.max(date, issuedAt + 1), trust.now());
  }

  /** The statements that make a key a member, in place of any that did before. */
  admission(fleet: Fleet, member: string, name: string, { valid, tags, roles, readOnly }: Terms): Draft[] {
    const now = this.trust.now();
    const earlier = fleet.about(member);
    const dates = { issuedAt: this.dateAfter(earlier), expiresAt: valid && now + valid };
    const drafts: Draft[] = [{ kind: readOnly ? 'reader' : 'certificate', member, name, tags, ...dates }];
    if (roles?.length) drafts.push({ kind: 'roles', member, roles, ...dates });
    const replaced = earlier.filter((each) => isCertificate(each) || each.kind === 'cutoff');
    const lastEnd = replaced.reduce((end, each) => Math.max(end, endOf(each)), 0);
    const isOfOlderKey = replaced.some((each) => isCertificate(each) && each.member !== member);
    if (lastEnd > (dates.expiresAt ?? Infinity) || isOfOlderKey) {
      const expiresAt = lastEnd === Infinity ? undefined : lastEnd;
      drafts.push({ kind: 'cutoff', member, issuedAt: dates.issuedAt, expiresAt });
    }
    return drafts;
  }

  /** Whether a name is that of a live member other than this key. */
  isNameTaken(fleet: Fleet, name: string, key?: string): boolean {
    const { trust } = this;
    const namesakes = trust.current.filter(isCertificate).filter((each) => each.name === name);
    return namesakes
      .map(({ member }) => trust.lineage.current(member))
      .some(
        (other) => other !== key && fleet.liveCertificatesOf(other, trust.now()).some((each) => each.name === name),
      );
  }

  /** Signs for a fleet and stores the result, with any other changes, before anyone hears of it. Call it in turn. */
  async publish(fleet: Fleet, drafts: Draft[], also: StoreChange[] = []): Promise<void> {
    const { trust, identity } = this;
    const isOwn = fleet.issuer === trust.self;
    const promotion = isOwn ? undefined : fleet.promotionOf(trust.self)?.id;
    if (!isOwn && !promotion) throw new LeylineError('refused', 'this node is no longer an admin');
    const charter: Draft[] =
      isOwn && !fleet.charter ? [{ kind: 'charter', name: hostName(), issuedAt: trust.now() }] : [];
    const signed = await mapInSlices([...charter, ...drafts], (draft) => declare(identity, draft, promotion));
    // One that is taken over from an admin keeps its date, and must not take the place of a later one.
    const statements = signed.filter((each) => trust.ledger.isNew(each)).sort((a, b) => dateOf(a) - dateOf(b));
    if (!statements.every((each) => isCredential(each) && trust.ledger.hasRoomFor(each)))
      throw new LeylineError('refused', 'that is past what one admin may sign', 'See the limits in docs/trust.md.');
    await this.store.commit([...statements.map(storing), ...also]);
    await learnInSlices(trust, statements);
  }

  /**
   * Brings an issuer's home of storage format 1 up to date. A charter keeps it an issuer when its members have gone.
   * That format also kept no trace of a longer certificate that an expiring one replaced, so each member that has run a
   * node gets a cutoff. Those that have not are CI jobs, each with a new key, and too many to keep anything for.
   */
  async confirmCharter(): Promise<void> {
    const { ownFleet, store, trust } = this;
    if (ownFleet.charter || !this.#isIssuer) return;
    const cutoffs = [...trust.ledger.all]
      .filter(isCertificate)
      .filter((each) => ownFleet.counts(each) && each.expiresAt !== undefined)
      .filter(({ member }) => store.table('presences').has(member) || store.table('peers').has(member))
      .map(({ member, issuedAt }): Draft => ({ kind: 'cutoff', member, issuedAt }));
    await this.inTurn(() => this.publish(ownFleet, cutoffs));
  }

  get #isIssuer(): boolean {
    const { ownFleet, store, trust } = this;
    if (ownFleet.charter) return true;
    const hasInvited = [...store.table('invites').values()].some(({ fleet }) => !fleet);
    return hasInvited || [...trust.ledger.all].some((each) => each.kind !== 'succession' && ownFleet.counts(each));
  }
}
