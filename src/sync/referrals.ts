import { SECOND } from '../util/duration.js';
import type { Contact } from './contact.js';
import type { Referral } from './frames.js';
import type { Link } from './link.js';
import type { Replica } from './replica.js';
import { TIMING } from './timing.js';

const PEERS_NAMED = 2;
/** How long a referral has to lead anywhere: a little over a dial's deadline, or longer while records are coming. */
const PATIENCE = { idle: 4 * SECOND, syncing: 30 * SECOND };

/** Names a few of a full node's peers, so that a newcomer costs it one frame and not a copy of all that it holds. */
export function referralFrom(replica: Replica, newcomer: string, links: Link[], random: () => number): Referral {
  const { holdings } = replica.registry;
  const peers = links
    .filter(({ isWitness, state }) => isWitness && state === 'live')
    .map(({ key, hello }) => ({ key, addresses: holdings.get(key)?.presence?.multiaddrs ?? hello?.addresses ?? [] }))
    .filter(({ addresses }) => addresses.length > 0)
    .map((peer) => ({ peer, rank: random() }))
    .sort((a, b) => a.rank - b.rank);
  // What the newcomer should come to reach: this node, and all that it reaches but the newcomer itself.
  const providers = replica.routeCount + (replica.reaches(newcomer) ? 0 : 1);
  return { peers: peers.slice(0, PEERS_NAMED).map(({ peer }) => peer), providers };
}

/** The referrals that this node is following. One that yields less than its giver had ends in going back to the giver. */
export class Referrals {
  readonly #pending = new Map<Contact, { providers: number; since: number }>();

  constructor(private readonly replica: Replica) {}

  follow(giver: Contact, { providers }: Referral): void {
    giver.enter('referred');
    this.#pending.set(giver, { providers, since: this.replica.uptime });
  }

  review(contacts: Contact[]): void {
    if (this.#pending.size === 0) return;
    const { uptime, routeCount, isSyncing, openLinks, schedule } = this.replica;
    const isDeadEnd = !openLinks.some(({ trusted }) => trusted) && !contacts.some(({ state }) => state === 'dialling');
    for (const [giver, { providers, since }] of this.#pending) {
      const isOver = isDeadEnd || uptime - since >= PATIENCE[isSyncing ? 'syncing' : 'idle'];
      if (giver.state !== 'referred') this.#pending.delete(giver);
      else if (this.replica.reaches(giver.key!) && routeCount >= providers) giver.enter('shed');
      else if (isOver) giver.insist();
    }
    schedule.tickWithin(TIMING.tick);
  }
}
