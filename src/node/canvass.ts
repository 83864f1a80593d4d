import { LIMITS } from '../model/limits.js';
import { covers } from '../sync/account.js';
import { PROVEN_ADDRESSES, type Contact } from '../sync/contact.js';
import { withoutPeerId } from '../util/address.js';
import { SECOND } from '../util/duration.js';
import { until } from '../util/until.js';
import type { Answering } from '../net/network.js';
import { fleetName, joinedFleets, withIssuers } from './fleet/membership.js';
import type { Home } from './home.js';
import { knownPeers, type KnownPeer } from './memory.js';
import type { Gap } from './node.js';
import { countOpinions } from './opinions.js';
import { DIAL_WAIT, type Peering } from './peering.js';

const FIRST_WAVE = 4;
/** With no answer by then, twice as many more are dialled. */
const WAVE_EVERY = 200;
const MOST_AT_ONCE = 56;
const DEADLINE = 2 * DIAL_WAIT;
/** One member alone may have been revoked since, and be keeping that to itself. Others get this long to say so. */
const SECOND_OPINION_WAIT = SECOND;
/** The most that is waited for members that others report as down, in case they can be reached from here. */
const LONGEST_GRACE = 250;
const MOST_NAMED = 3;

/**
 * How a command reaches a fleet. A member that is current holds what every other member offers, so the issuer and the
 * most recently seen are dialled first, and only providers that no answer accounts for are waited for.
 */
export class Canvass {
  /** Members that have not been dialled, the most promising first. */
  #waiting: KnownPeer[];
  readonly #knowsMembers: boolean;
  /** The peers that were known before any had answered. */
  readonly #remembered: Set<string>;

  /** Starts on the peers that are in no fleet, since nobody answers for those. */
  constructor(
    private readonly home: Home,
    private readonly peering: Peering,
  ) {
    const { trust, store, registry, settings } = home;
    const known = knownPeers(store, registry)
      .map((peer) => ({ ...peer, key: trust.lineage.current(peer.key) }))
      .filter(({ key }) => !trust.isRetired(key));
    this.#remembered = new Set(known.map(({ key }) => key));
    const rankOf = ({ key, lastSeen = 0 }: KnownPeer): number => (this.#isIssuer(key) ? Number.MAX_VALUE : lastSeen);
    this.#waiting = known.filter(({ key }) => this.#isMember(key)).sort((a, b) => rankOf(b) - rankOf(a));
    this.#knowsMembers = this.#waiting.length > 0 || joinedFleets(trust).length > 0;
    this.#dial(known.filter(({ key }) => !this.#isMember(key)));
    peering.network.mesh.suggestAllowed();
    peering.dial(settings.peers);
  }

  /** The members that answered, and those that they say are up. */
  get running(): KnownPeer[] {
    const { trust } = this.home;
    const answered = this.#contacts.filter(
      ({ key, configured }) => !configured && this.#witnesses.some((each) => each.key === key),
    );
    const named = this.#witnesses.flatMap(({ welcome }) => welcome.members ?? []).map((each) => this.#asHearsay(each));
    return [...named, ...answered]
      .map(({ key, addresses }) => ({ key: key!, addresses, lastSeen: trust.now() }))
      .filter(({ key }) => this.#isMember(key));
  }

  /** Whether a member that is current has answered or, outside a fleet, any peer that lets this key read. */
  get isInformed(): boolean {
    if (this.#knowsMembers) return this.#witnesses.some(({ welcome }) => !welcome.doubtful);
    const { connections } = this.peering.network;
    return connections.dialled.some((connection) => !connections.about(connection).welcome?.closed);
  }

  /** Resolves once every provider that is known of has answered, has failed to, or is accounted for. */
  async run(): Promise<void> {
    const started = performance.now();
    const timeLeft = (): number => started + DEADLINE - performance.now();
    const isSettled = (): boolean => this.#inFlight.every((contact) => !this.#matters(contact));
    for (let wave = FIRST_WAVE; timeLeft() > 0; wave *= 2) {
      const wanted = this.#unaccounted;
      this.#dial(wanted.slice(0, Math.max(0, Math.min(wave, MOST_AT_ONCE - this.#inFlight.length))));
      await until(isSettled, this.peering, 'step', WAVE_EVERY);
      if (isSettled() && this.#unaccounted.length === 0) break;
    }
    if (this.#accounts.length > 0) await this.#confirm(Math.min((performance.now() - started) / 2, LONGEST_GRACE));
  }

  /** For a command that stays: from now on, any member will do when a link is lost. */
  dialTheRest(): void {
    this.#dial(this.#waiting);
  }

  /** What could hide a match. A member that does not answer is down, so long as one that is current does and can tell. */
  gaps(): Gap[] {
    const silent = this.#contacts.filter((each) => (each.lastError ?? each.isOnFirstDial) && this.#matters(each));
    const noAnswer = (
      { addresses, lastError }: { addresses: string[]; lastError?: string },
      reason = lastError,
    ): Gap => ({
      kind: 'no-answer',
      address: addresses[0]!,
      reason: reason ?? 'timed out',
    });
    const gaps = silent.filter(({ configured }) => configured).map((each) => noAnswer(each));
    const remembered = silent.filter(({ configured }) => !configured);
    const unknown = this.isInformed ? remembered.filter(({ isOnFirstDial }) => isOnFirstDial) : remembered;
    gaps.push(...unknown.slice(0, MOST_NAMED).map((each) => noAnswer(each)));
    gaps.push(...this.#unaccounted.slice(0, MOST_NAMED).map((each) => noAnswer(each, 'there was no time to ask it')));
    gaps.push(...(this.#accounts.length === 0 ? this.#unhelpful() : this.#unseen()));
    return gaps.length > 0 ? gaps : this.#unheardFleets();
  }

  get #contacts(): Contact[] {
    return this.peering.network.mesh.contacts;
  }

  get #inFlight(): Contact[] {
    return this.#contacts.filter(({ isOnFirstDial }) => isOnFirstDial);
  }

  /** Members that trust this node and are believed by it. A pass is not: its key is in many hands. */
  get #witnesses(): Answering[] {
    return this.peering.network.answering.filter(({ key, welcome }) => {
      const standing = this.home.trust.standing(key);
      return welcome.trusted && standing.trusted && !standing.isReadOnly && this.#isMember(key);
    });
  }

  get #accounts(): Answering[] {
    return this.#witnesses.filter(({ welcome }) => welcome.coverage);
  }

  /** Those to dial yet. If the members that answered refuse some key that is trusted here, others that are up may not. */
  get #unaccounted(): KnownPeer[] {
    const { trust } = this.home;
    const exceptions = this.#accounts.flatMap(({ welcome }) => welcome.coverage!.except);
    const needsOthers = exceptions.some((key) => this.#isMember(key) && !this.#isAccountedFor(key));
    const others = needsOthers
      ? this.running.filter(({ key }) => !this.#contacts.some((each) => each.key === key))
      : [];
    return [...this.#waiting.filter(({ key }) => trust.trusts(key) && !this.#isAccountedFor(key)), ...others];
  }

  /** Peers that answered, and whose answer is no word on what there is. */
  #unhelpful(): Gap[] {
    const { trust } = this.home;
    const { answering, mesh } = this.peering.network;
    return answering
      .filter(({ key, welcome }) =>
        trust.trusts(key) ? welcome.closed || welcome.doubtful : mesh.isConfigured(key) && welcome.doubtful,
      )
      .slice(0, MOST_NAMED)
      .map(({ address, welcome }) => ({
        kind: 'no-answer',
        address,
        reason: welcome.closed ? 'it shares nothing with this key' : 'it is starting, or cut off',
      }));
  }

  /** Providers that a member does not know to be gone, and that nobody has answered for. */
  #unseen(): Gap[] {
    const { network, replica } = this.peering;
    // One that is in doubt may have yet to sign its services. If its clock is wrong, the lookup itself says so.
    const tellsAll = ({ welcome }: Answering): boolean =>
      !welcome.doubtful || Math.abs(welcome.clockOffset) > LIMITS.clockSkew;
    const isReached = (key: string): boolean =>
      replica.reaches(key) || network.answering.some((each) => each.key === key && tellsAll(each));
    return [...new Set(this.#accounts.flatMap(({ welcome }) => welcome.coverage!.unseen ?? []))]
      .filter((key) => this.#isMember(key) && !this.#isAccountedFor(key) && !isReached(key))
      .slice(0, MOST_NAMED)
      .map((key) => ({ kind: 'no-answer', address: key, reason: 'the members that answered cannot see it either' }));
  }

  /** A fleet that was joined is not known to be empty until one of its members says so. */
  #unheardFleets(): Gap[] {
    const { trust } = this.home;
    const isHeard = (issuer: string): boolean =>
      this.#witnesses.some(({ key }) => withIssuers(trust, key).includes(issuer));
    return joinedFleets(trust)
      .filter(({ issuer }) => !isHeard(issuer))
      .map(({ issuer }) => ({
        kind: 'no-answer',
        address: fleetName(trust, issuer),
        reason: 'no member that trusts this key was reached',
      }));
  }

  /** What one member says of another cannot displace the best stored addresses, or it could cut this home off. */
  #asHearsay({ key, addresses }: KnownPeer): KnownPeer {
    const proven = this.home.store.table('peers').get(key)?.addresses.slice(0, PROVEN_ADDRESSES) ?? [];
    return { key, addresses: [...new Set([...proven, ...addresses.map(withoutPeerId)])].slice(0, LIMITS.addresses) };
  }

  async #confirm(grace: number): Promise<void> {
    const { peering } = this;
    const isConfirmed = (): boolean => {
      const keys = this.#witnesses.map(({ key }) => key);
      return keys.some((key) => this.#isIssuer(key)) || countOpinions(this.home.trust, keys, this.#remembered) > 1;
    };
    const isDone = (): boolean => this.#inFlight.length === 0;
    const { running } = this;
    this.#dial(this.#waiting.filter(({ key }) => !running.some((each) => each.key === key)).slice(0, FIRST_WAVE));
    if (!isConfirmed()) this.#dial(running.slice(0, 2));
    await until(() => isDone() || isConfirmed(), peering, 'step', SECOND_OPINION_WAIT);
    await until(isDone, peering, 'step', grace);
  }

  #dial(peers: KnownPeer[]): void {
    const { mesh } = this.peering.network;
    for (const { key, addresses } of peers) mesh.suggest(key, addresses);
    this.#waiting = this.#waiting.filter(({ key }) => !peers.some((each) => each.key === key));
    mesh.dialDue();
  }

  /** A stranger that was only heard of may pass on a trusted key's services, but a fleet is never left to one. */
  #matters({ key, configured }: Contact): boolean {
    return !this.#isAccountedFor(key) && (configured || this.home.trust.trusts(key) || this.#accounts.length === 0);
  }

  #isAccountedFor(key: string | undefined): boolean {
    const { trust } = this.home;
    if (!key) return false;
    if (trust.isShutOut(key)) return true;
    const current = trust.lineage.current(key);
    return this.#accounts.some((each) => each.key === current || covers(trust, each.welcome.coverage!, current));
  }

  #isIssuer(key: string): boolean {
    return this.home.trust.fleets.some(({ issuer }) => issuer === key);
  }

  #isMember(key: string): boolean {
    const { trust } = this.home;
    return key !== trust.self && trust.trusts(key) && (this.#isIssuer(key) || trust.membershipsOf(key).length > 0);
  }
}
