import type { Share } from '../model/types.js';
import type { Credential } from '../trust/credentials.js';
import type { Trust } from '../trust/trust.js';
import { inParcels } from '../trust/wire.js';
import { COST } from './budget.js';
import type { SyncContext } from './context.js';
import type { Link } from './link.js';

/** What a key that is not trusted may read: what the node shares with strangers, unless it is shut out. */
export function shareWith(trust: Trust, share: Share, peer: string): Share {
  return share !== 'none' && trust.isShutOut(peer) ? 'none' : share;
}

/**
 * The credentials that a peer may see: all of them if it may read the fleet, else only what concerns the two of us.
 * It is always told what concerns itself, or it could not say why it is refused.
 */
export function credentialsFor(trust: Trust, share: Share, peer: string, weDialled: boolean): Credential[] {
  const shared = shareWith(trust, share, peer);
  if (trust.trusts(peer) || shared === 'all') return trust.current;
  const ours = shared !== 'none' || weDialled ? trust.chainOf(trust.self) : [];
  const retirements = trust.lineage.successors(peer).flatMap((next) => trust.ledger.successionsTo(next));
  return [...new Set([...ours, ...trust.chainOf(peer), ...retirements])];
}

/** What opens a link. An issuer or admin that has rotated sends all, since its succession alone voids what it signed. */
export function openingFor(trust: Trust, share: Share, peer: string, weDialled: boolean): Credential[] {
  if (!trust.trusts(peer))
    return weDialled || shareWith(trust, share, peer) !== 'none' ? trust.chainOf(trust.self) : [];
  const hasRotated = trust.lineage.predecessors(trust.self).length > 0;
  const signs = hasRotated && trust.current.some((each) => each.kind !== 'succession' && each.issuer === trust.self);
  return signs ? trust.current : trust.chainOf(trust.self);
}

/**
 * Throws if a trusted peer has sent a forgery. A stranger's is only dropped: signatures are checked just for keys that
 * this node knows, so hanging up would tell it which those are.
 */
export function refuseForger(trust: Trust, peer: string, wasHonest: boolean): void {
  if (!wasHonest && trust.trusts(peer)) throw new Error('sent a forged credential');
}

export function sendCredentials(link: Link, credentials: Credential[]): void {
  for (const parcel of inParcels(credentials)) link.outbox.urgent({ kind: 'credentials', ...parcel });
}

/** Sends a peer all that it may see, at its own expense. */
export function sendAllCredentials({ registry: { trust }, share, budgets }: SyncContext, link: Link): void {
  budgets.charge(link.key, trust.current.length * COST.item);
  sendCredentials(link, credentialsFor(trust, share, link.key, link.outbound));
}

/** Sends each peer those of the new credentials that it may see. */
export function passOn({ registry: { trust }, share, openLinks }: SyncContext, learned: Credential[]): void {
  const isNew = new Set(learned);
  for (const link of openLinks) {
    const visible = link.trusted ? learned : credentialsFor(trust, share, link.key, link.outbound);
    sendCredentials(
      link,
      visible.filter((credential) => isNew.has(credential)),
    );
  }
}

const sums = new WeakMap<Credential[], number>();

/** Equal for two nodes that have the same credentials to pass on, which then need not be sent. */
export function credentialSum({ current }: Trust): number {
  const add = (sum: number, { signature }: Credential): number =>
    (sum + Number.parseInt(signature.slice(0, 12), 16)) % 2 ** 48;
  return sums.getOrInsertComputed(current, () => current.reduce(add, 0));
}
