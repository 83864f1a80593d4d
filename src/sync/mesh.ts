import { isLoopback, withoutPeerId } from '../util/address.js';
import { keyOfAddress } from '../model/multiaddr.js';
import { LIMITS } from '../model/limits.js';
import { HOUR, SECOND } from '../util/duration.js';
import type { Link } from './link.js';
import type { Replica } from './replica.js';

const MESH = {
  /** With at most this many peers known, a node links to all of them. */
  full: 16,
  /** In a larger fleet each node opens this many links at random, and so has about twice as many. */
  outbound: 5,
  /** Past this many links to trusted nodes, those that can be spared are closed. */
  most: 24,
} as const;

const PROVEN_ADDRESSES = 3;
const HEAD_START = 500;
const FIRST_RETRY = 100;
/** With the dial's own deadline, this keeps attempts on a configured peer under five seconds apart. */
const EAGER_RETRY = 1.5 * SECOND;
const PATIENT_RETRY = 30 * SECOND;
const STABLE_LINK = 10 * SECOND;
const PARALLEL_DIALS = 8;
const DEAD_AFTER_FAILURES = 4;

/** A peer that this node could dial. */
export interface Contact {
  /** For a configured address without a peer ID, whoever answered there last. */
  key?: string;
  addresses: string[];
  configured: boolean;
  /** A place in this node's own random order of preference. */
  rank: number;
  dialling: boolean;
  failures: number;
  /** In uptime. */
  nextTry: number;
  turnedAway?: boolean;
  incarnation?: string;
  /** Unix milliseconds. Set once the peer has been connected. */
  lastSeen?: number;
  lastError?: string;
  /** Whether the last dial that failed showed that the node is not running there. */
  refused?: boolean;
}

/** Chooses whom to dial and when, and which links to give up. It does no I/O. */
export class Mesh {
  #configured: Contact[] = [];
  readonly #known = new Map<string, Contact>();

  constructor(
    private readonly replica: Replica,
    private readonly random: () => number,
    /** For peers that are connected without a link, since they speak only the discovery protocol. */
    private readonly isConnectedOtherwise: (key: string) => boolean = () => false,
  ) {
    const { registry } = replica;
    registry.on('presence', ({ key, presence }) => {
      if (presence?.running) this.#heardOfNode(key, presence.multiaddrs);
      else if (!this.#known.get(key)?.lastSeen) this.#known.delete(key);
    });
    registry.trust.on('list', () => this.suggestAllowed());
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
      return kept ?? { ...this.#contact(keyOfAddress(address) ?? known?.key), addresses: [address], configured: true };
    });
  }

  isConfigured(key: string): boolean {
    return this.#configured.some((contact) => contact.key === key);
  }

  /** Adds what is known of where a key is. New addresses are tried at once, but hearsay cannot displace the best. */
  suggest(key: string, addresses: string[], { hearsay = false } = {}): Contact | undefined {
    const { trust } = this.replica.registry;
    let contact = this.#known.get(key);
    if (!contact) {
      if (key === trust.self || (!trust.trusts(key) && this.#known.size >= LIMITS.rememberedPeers)) return undefined;
      this.#known.set(key, (contact = this.#contact(key)));
    }
    const fresh = addresses.map(withoutPeerId).filter((address) => !contact.addresses.includes(address));
    // A host whose network is down has only loopback addresses, which from here would lead to this one.
    const isDoubtful = hearsay || (fresh.every(isLoopback) && !contact.addresses.every(isLoopback));
    const best = isDoubtful ? contact.addresses.slice(0, PROVEN_ADDRESSES) : [];
    if (fresh.length > 0)
      Object.assign(contact, {
        addresses: [...new Set([...best, ...fresh, ...contact.addresses])].slice(0, LIMITS.addresses),
        nextTry: 0,
      });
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

  /** The contacts to dial now. Report on each with `reached` or `failed`. */
  due(): Contact[] {
    const { uptime, registry } = this.replica;
    const links = this.replica.openLinks.filter((link) => link.isNode || link.outbound);
    const contacts = this.replica.role === 'deliver' ? this.#configured : this.contacts;
    const dialling = contacts.filter((contact) => contact.dialling);
    const busy = new Set([...links, ...dialling].map(({ key }) => key));
    const isSmall =
      [...this.#known.values()].filter(
        ({ failures, addresses }) => addresses.length > 0 && failures < DEAD_AFTER_FAILURES,
      ).length <= MESH.full;
    let shortfall = MESH.outbound - dialling.length - links.filter((link) => link.outbound && link.trusted).length;
    let room = PARALLEL_DIALS - dialling.filter(({ configured, failures }) => !configured && failures === 0).length;

    const isWanted = (contact: Contact): boolean => {
      const reachable = this.#isReachable(contact);
      if (contact.turnedAway && reachable) return false;
      if (contact.configured) return true;
      const standing = registry.trust.standing(contact.key!);
      if (!standing.trusted) return standing.reason === 'untrusted' && links.length + dialling.length < MESH.full;
      return !reachable || isSmall || shortfall > 0;
    };

    const chosen: Contact[] = [];
    const ready = contacts.filter(
      (contact) =>
        !contact.dialling &&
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
      contact.dialling = true;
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

  reached(contact: Contact, key: string, address: string): void {
    Object.assign(contact, { key, dialling: false, lastError: undefined, turnedAway: false });
    this.#backOff(contact);
    const known = this.suggest(key, []);
    if (!known) return;
    known.addresses = [...new Set([withoutPeerId(address), ...known.addresses])].slice(0, LIMITS.addresses);
    known.lastError = undefined;
    if (contact.configured || this.replica.registry.trust.trusts(key))
      known.lastSeen = this.replica.registry.clock.source.wall();
  }

  failed(contact: Contact, error: string, refused = false): void {
    Object.assign(contact, { dialling: false, lastError: error, refused });
    this.#backOff(contact);
    const { key, configured, lastSeen, failures } = contact;
    if (!key) return;
    this.replica.dialFailed(key);
    if (!configured && !lastSeen && failures > DEAD_AFTER_FAILURES && !this.replica.registry.trust.trusts(key))
      this.#known.delete(key);
  }

  /** Asks the newest peers that have enough other links to go, so that a hub stays an ordinary node. */
  shed(): void {
    const links = this.replica.openLinks.filter((link) => link.trusted && link.isNode && !link.turnedAway);
    const spare = links.filter((link) => !link.outbound && link.degree > MESH.outbound && !this.isConfigured(link.key));
    for (const link of spare.reverse().slice(0, Math.max(0, links.length - MESH.most))) {
      link.turnedAway = true;
      link.outbox.urgent({ kind: 'full' });
    }
  }

  /** Two nodes hear of each other at about the same moment, so the higher key gives the lower a head start. */
  #heardOfNode(key: string, addresses: string[]): void {
    const contact = this.suggest(key, addresses);
    if (contact?.nextTry === 0 && key < this.replica.registry.trust.self && !contact.incarnation)
      contact.nextTry = this.replica.uptime + HEAD_START;
  }

  #contact(key: string | undefined): Contact {
    return { key, addresses: [], configured: false, rank: this.random(), dialling: false, failures: 0, nextTry: 0 };
  }

  #contactsOf(key: string): Contact[] {
    return [...this.#configured.filter((contact) => contact.key === key), this.#known.get(key) ?? []].flat();
  }

  #isReachable({ key = '' }: Contact): boolean {
    return this.replica.registry.holdings.get(key)?.reachable ?? false;
  }

  /** Every attempt counts as a failure until its link has lasted, so a peer that hangs up is not hammered. */
  #backOff(contact: Contact): void {
    const { registry, uptime } = this.replica;
    const presence = registry.holdings.get(contact.key ?? '')?.presence;
    const seenLately = registry.clock.source.wall() - (contact.lastSeen ?? 0) < HOUR;
    const eager = contact.configured || (seenLately && presence?.running !== false && !this.#isReachable(contact));
    const delay = Math.min(FIRST_RETRY * 2 ** contact.failures++, eager ? EAGER_RETRY : PATIENT_RETRY);
    // Jitter keeps the peers of a restarted node from all arriving at once.
    contact.nextTry = uptime + delay * (0.5 + this.random() / 2);
  }

  #linked(link: Link): void {
    if (!link.isNode) return;
    for (const contact of this.#contactsOf(link.key)) {
      if (contact.incarnation !== link.hello?.run)
        Object.assign(contact, { incarnation: link.hello?.run, failures: 0, nextTry: 0 });
      contact.lastError = undefined;
    }
  }

  #unlinked(link: Link): void {
    const { uptime, registry, openLinks } = this.replica;
    if (!link.isNode || openLinks.some(({ key }) => key === link.key)) return;
    const contacts = this.#contactsOf(link.key);
    for (const contact of contacts) {
      if (link.trusted) contact.lastSeen = registry.clock.source.wall();
      contact.turnedAway = link.turnedAway;
      if (uptime - link.openedAt >= STABLE_LINK) Object.assign(contact, { failures: 0, nextTry: 0 });
    }
    if (contacts.every(({ addresses }) => addresses.length === 0)) this.replica.dialFailed(link.key);
  }
}
