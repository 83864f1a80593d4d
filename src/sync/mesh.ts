import { EventEmitter } from 'node:events';
import { withoutPeerId } from '../util/address.js';
import { keyOfAddress } from '../model/multiaddr.js';
import { LIMITS } from '../model/limits.js';
import { subjectOf } from '../trust/credentials.js';
import { HOUR, SECOND } from '../util/duration.js';
import { Contact } from './contact.js';
import type { Link } from './link.js';
import { Referrals, referralFrom } from './referrals.js';
import type { Replica } from './replica.js';
import { TIMING } from './timing.js';

const MESH = {
  /** With at most this many peers known, a node links to all of them. */
  full: 16,
  /** In a larger fleet each node opens this many links at random, and so has about twice as many. */
  outbound: 5,
  /** Past this many links to trusted nodes, those that can be spared are closed. */
  most: 24,
} as const;

const HEAD_START = 500;
/** With the dial's own deadline, this keeps attempts on a configured peer under five seconds apart. */
const EAGER_RETRY = 1.5 * SECOND;
const PATIENT_RETRY = 30 * SECOND;
const STABLE_LINK = 10 * SECOND;
/** A command chooses for itself how many it wants at once. */
const PARALLEL_DIALS = { node: 8, command: 64 };
const DEAD_AFTER_FAILURES = 4;

interface DialFailure {
  error: string;
  /** Whether something at the address answered, and was not the node. */
  refused: boolean;
}
export type Dialled = { key: string; address: string } | DialFailure;
/** Opens a link. */
type Dial = (contact: Contact) => Promise<Dialled>;

/** Chooses whom to dial and when, and which links to give up. It does no I/O. */
export class Mesh extends EventEmitter<{ dialled: [] }> {
  readonly #referrals: Referrals;
  #dial?: Dial;
  #configured: Contact[] = [];
  readonly #known = new Map<string, Contact>();

  constructor(
    private readonly replica: Replica,
    private readonly random: () => number,
    /** For peers that are connected without a link, since they speak only the discovery protocol. */
    private readonly isConnectedOtherwise: (key: string) => boolean = () => false,
    /** For a relay, whose links carry other nodes' circuits, so that it has none to spare. */
    private readonly keepsEveryLink = false,
  ) {
    super();
    this.#referrals = new Referrals(replica);
    const { registry } = replica;
    registry.on('presence', ({ key, presence }) => {
      if (presence?.running) this.#heardOfNode(key, presence.multiaddrs);
      else if (!this.#known.get(key)?.lastSeen) this.#known.delete(key);
    });
    registry.trust.on('list', () => this.suggestAllowed());
    registry.trust.on('drop', (statements) => {
      for (const key of statements.map(subjectOf)) if (!registry.trust.trusts(key)) this.forget(key);
    });
    replica.on('hello', (link) => this.#referIfFull(link));
    replica.on('linked', (link) => this.#linked(link));
    replica.on('unlinked', (link) => this.#unlinked(link));
  }

  get contacts(): Contact[] {
    return [...this.#configured, ...this.#known.values()];
  }

  configure(addresses: string[]): void {
    this.#configured = addresses.map((address) => {
      const kept = this.#configured.find((contact) => contact.addresses[0] === address);
      const known = [...this.#known.values()].find((contact) =>
        contact.addresses.some((each) => withoutPeerId(each) === address),
      );
      const contact = kept ?? new Contact(keyOfAddress(address) ?? known?.key, this.random(), true, [address]);
      // A peer that is named while the node runs is named in order to be handed something.
      if (!kept && this.#dial) contact.insist();
      return contact;
    });
    this.#tellConfigured();
  }

  isConfigured(key: string): boolean {
    return this.replica.configured.has(key);
  }

  /** Adds what is known of where a key is. */
  suggest(key: string, addresses: string[], { hearsay = false } = {}): Contact | undefined {
    const { trust } = this.replica.registry;
    let contact = this.#known.get(key);
    if (!contact) {
      if (key === trust.self || (!trust.trusts(key) && this.#known.size >= LIMITS.rememberedPeers)) return undefined;
      contact = new Contact(key, this.random());
      this.#known.set(key, contact);
    }
    contact.learn(addresses, hearsay);
    if (contact.nextTry === 0) this.replica.schedule.tickWithin(TIMING.tick);
    return contact;
  }

  /** Allowed keys are worth finding even with no address known. */
  suggestAllowed(): void {
    const { trust } = this.replica.registry;
    for (const { publicKey, action } of trust.entries)
      if (action === 'allow') this.suggest(trust.lineage.current(publicKey), []);
  }

  forget(key: string): boolean {
    return this.#known.delete(key);
  }

  /** Starts dialling or, given nothing, stops. */
  dialWith(dial: Dial | undefined): void {
    this.#dial = dial;
    this.dialDue();
  }

  dialDue(): void {
    const dial = this.#dial;
    if (!dial) return;
    // The peers named in a referral go first, since it has failed if none of them can be dialled.
    for (const contact of this.#due()) void this.#attempt(dial, contact);
    this.#referrals.review(this.contacts);
    const { uptime, schedule } = this.replica;
    const nextTry = this.contacts.reduce(
      (first, { nextTry }) => (nextTry > uptime ? Math.min(first, nextTry) : first),
      Infinity,
    );
    schedule.tickWithin(Math.max(nextTry - uptime, TIMING.tick));
  }

  #due(): Contact[] {
    const { uptime, registry } = this.replica;
    const links = this.replica.openLinks.filter((link) => (link.isNode || link.outbound) && !this.#isNoUse(link));
    const contacts = this.replica.role === 'deliver' ? this.#configured : this.contacts;
    const dialling = contacts.filter(({ state }) => state === 'dialling');
    const busy = new Set([...links, ...dialling].map(({ key }) => key));
    const isSmall =
      [...this.#known.values()].filter(
        ({ failures, addresses }) => addresses.length > 0 && failures < DEAD_AFTER_FAILURES,
      ).length <= MESH.full;
    let shortfall = MESH.outbound - dialling.length - links.filter((link) => link.outbound && link.trusted).length;
    let room =
      PARALLEL_DIALS[this.replica.role === 'serve' ? 'node' : 'command'] -
      dialling.filter(({ configured, isOnFirstDial }) => !configured && isOnFirstDial).length;

    const isWanted = (contact: Contact): boolean => {
      const reachable = this.#isReachable(contact);
      if (contact.state === 'referred' || (contact.state === 'shed' && reachable)) return false;
      if (contact.configured) return true;
      const standing = registry.trust.standing(contact.key!);
      if (!standing.trusted) return standing.reason === 'untrusted' && links.length + dialling.length < MESH.full;
      return !reachable || isSmall || shortfall > 0;
    };

    const chosen: Contact[] = [];
    const ready = contacts.filter(
      (contact) =>
        contact.state !== 'dialling' &&
        contact.nextTry <= uptime &&
        !(contact.key && busy.has(contact.key)) &&
        contact.addresses.length > 0 &&
        isWanted(contact),
    );
    for (const contact of ready.sort(
      (a, b) => Number(b.configured) - Number(a.configured) || a.failures - b.failures || a.rank - b.rank,
    )) {
      const { key, configured } = contact;
      if (key && (busy.has(key) || this.isConnectedOtherwise(key))) continue;
      if (!configured && (room <= 0 || dialling.length >= LIMITS.rememberedPeers / 4 || !isWanted(contact))) continue;
      contact.enter('dialling');
      busy.add(key);
      dialling.push(contact);
      chosen.push(contact);
      shortfall--;
      if (!configured) room--;
    }
    return chosen;
  }

  /** Allowed keys that nothing leads to, and that no known address reaches. */
  missing(): Contact[] {
    const { trust, holdings } = this.replica.registry;
    return [...this.#known.values()].filter((contact) => {
      const key = contact.key!;
      if (this.#isReachable(contact) || this.isConnectedOtherwise(key) || !trust.entryFor(key) || !trust.trusts(key))
        return false;
      return (contact.addresses.length === 0 || contact.failures > 0) && holdings.get(key)?.presence?.running !== false;
    });
  }

  /** Asks the newest peers that have enough other links to go, so that a hub stays an ordinary node. */
  shed(): void {
    if (this.keepsEveryLink) return;
    const links = this.replica.openLinks.filter((link) => link.isMember && !link.isShed);
    const spare = links.filter((link) => !link.outbound && link.degree > MESH.outbound && !this.isConfigured(link.key));
    for (const link of spare.reverse().slice(0, Math.max(0, links.length - MESH.most))) link.shed();
  }

  #referIfFull(link: Link): void {
    if (this.keepsEveryLink || link.outbound || !link.isMember || !link.hello?.referable || this.isConfigured(link.key))
      return;
    const others = this.replica.openLinks.filter((each) => each !== link && each.isMember && !each.isShed);
    if (others.length < MESH.most || others.some(({ key }) => key === link.key)) return;
    link.shed(referralFrom(this.replica, link.key, others, this.random));
  }

  async #attempt(dial: Dial, contact: Contact): Promise<void> {
    const result = await dial(contact);
    if ('error' in result) this.#failed(contact, result);
    else this.#reached(contact, result.key, result.address);
    this.replica.schedule.tickWithin(TIMING.tick);
    this.emit('dialled');
  }

  #reached(contact: Contact, key: string, address: string): void {
    const { trust, clock } = this.replica.registry;
    contact.reached(key);
    this.#tellConfigured();
    this.#backOff(contact);
    const known = this.suggest(key, []);
    known?.prefer([withoutPeerId(address)]);
    if (contact.configured || trust.trusts(key)) known?.seen(clock.source.wall());
  }

  #failed(contact: Contact, { error, refused }: DialFailure): void {
    contact.failed(error, refused);
    this.#backOff(contact);
    const { key, configured, lastSeen, failures } = contact;
    if (!key) return;
    // A refusal tells nothing of a node that has only ever been reached through others.
    const refusal = contact.isDown && lastSeen !== undefined ? 'down' : 'refused';
    this.replica.dialFailed(key, refused ? refusal : 'unanswered');
    if (!configured && !lastSeen && failures > DEAD_AFTER_FAILURES && !this.replica.registry.trust.trusts(key))
      this.#known.delete(key);
  }

  /** Two nodes hear of each other at about the same moment, so the higher key gives the lower a head start. */
  #heardOfNode(key: string, addresses: string[]): void {
    const contact = this.suggest(key, addresses);
    if (contact?.nextTry === 0 && key < this.replica.registry.trust.self && !contact.incarnation)
      contact.retryAt(this.replica.uptime + HEAD_START);
  }

  #tellConfigured(): void {
    this.replica.setConfigured(this.#configured.flatMap(({ key }) => key ?? []));
  }

  #contactsOf(key: string): Contact[] {
    return [...this.#configured.filter((contact) => contact.key === key), this.#known.get(key) ?? []].flat();
  }

  #isReachable({ key = '' }: Contact): boolean {
    return this.replica.reaches(key);
  }

  /** A twin that stands by must not keep this node from dialling the one that serves. */
  #isNoUse({ key, isStandby }: Link): boolean {
    return isStandby && !this.replica.reaches(key);
  }

  #backOff(contact: Contact): void {
    const { registry, uptime } = this.replica;
    const presence = registry.holdings.get(contact.key ?? '')?.presence;
    const seenLately = registry.clock.source.wall() - (contact.lastSeen ?? 0) < HOUR;
    const eager = contact.configured || (seenLately && presence?.running !== false && !this.#isReachable(contact));
    // Jitter keeps the peers of a restarted node from all arriving at once.
    contact.backOff(uptime, eager ? EAGER_RETRY : PATIENT_RETRY, this.random());
  }

  #linked({ key, isNode, hello }: Link): void {
    if (isNode) for (const contact of this.#contactsOf(key)) contact.linked(hello?.run);
  }

  #unlinked(link: Link): void {
    const { uptime, registry, openLinks } = this.replica;
    if (link.referral && !link.outbound) return;
    queueMicrotask(() => this.dialDue());
    if (!link.isNode || openLinks.some(({ key, isStandby }) => key === link.key && !isStandby)) return;
    const contacts = this.#contactsOf(link.key);
    for (const contact of contacts) {
      if (link.trusted) contact.seen(registry.clock.source.wall());
      if (link.referral && contact.isReferable) this.#referrals.follow(contact, link.referral);
      else if (contact.state !== 'dialling') contact.enter(link.isShed ? 'shed' : 'idle');
      if (uptime - link.openedAt >= STABLE_LINK) contact.retryAt(0);
    }
    for (const { key, addresses } of link.mayRelay ? (link.referral?.peers ?? []) : [])
      if (registry.trust.trusts(key)) this.suggest(key, addresses, { hearsay: true });
    if (contacts.every(({ addresses }) => addresses.length === 0)) this.replica.dialFailed(link.key, 'no-address');
  }
}
