import type { StoreChange } from '../../home/store.js';
import type { Network } from '../../net/network.js';
import { latest, subjectOf, type Credential } from '../../trust/credentials.js';
import { learnInSlices } from '../../trust/learning.js';
import type { Token } from '../../trust/token.js';
import { Trust } from '../../trust/trust.js';
import { withoutPeerId } from '../../util/address.js';
import { LeylineError, invalid, messageOf } from '../../util/errors.js';
import type { Home } from '../home.js';
import { hostName, storing } from './authority.js';

export interface Membership {
  issuer: string;
  name: string;
  expiresAt?: number;
  tags?: string[];
  roles?: string[];
  readOnly?: boolean;
}

/** What the credentials make of this node, judged apart so that a bad answer leaves its trust as it was. */
function membershipIn(issuer: string, { self, now }: Trust, credentials: Credential[]): Membership {
  const trial = new Trust(self, now);
  trial.setEntries([{ publicKey: issuer, action: 'allow', issuer: true }]);
  trial.learn(
    credentials.filter((each) => each.kind === 'succession' || each.kind === 'promotion' || subjectOf(each) === self),
  );
  const fleet = trial.fleets[1];
  const certificate = latest(fleet?.seatOf(self).certificates ?? []);
  if (!fleet || !certificate) throw new LeylineError('refused', 'the issuer gave no valid certificate');
  const { name, expiresAt, tags, kind } = certificate;
  if (fleet.liveCertificatesOf(self, now()).length === 0)
    throw new LeylineError(
      'refused',
      'the membership that the issuer gave has already ended',
      'Check the clocks of both hosts, and ask for a new token.',
    );
  const roles = fleet.rolesOf(self, now());
  return {
    issuer: fleet.issuer,
    name,
    expiresAt,
    tags,
    ...(roles.length > 0 && { roles }),
    ...(kind === 'reader' && { readOnly: true }),
  };
}

/** What to call the issuer here: its own name, unless that is in use. */
function labelFor(trust: Trust, { issuer, name: ownName }: Membership, name = 'issuer'): string | undefined {
  const taken = [ownName, ...trust.entries.map(({ label }) => label)];
  const choices = [name, `${name}-issuer`, `${name}-${issuer.slice(0, 8)}`];
  return trust.entryFor(issuer)?.label ?? choices.find((label) => !taken.includes(label));
}

/**
 * Redeems a token, and from then on trusts its fleet. Safe to repeat after a crash.
 * @param peers where else the token's maker may be.
 */
export async function join(
  { trust, trustList, store }: Home,
  network: Network,
  token: Token,
  { name = hostName(), peers: given = [] }: { name?: string; peers?: string[] },
): Promise<Membership> {
  const { issuer, secret, admin } = token;
  const maker = admin ?? issuer;
  if (maker === trust.self)
    throw invalid('this node made that token', 'Run "leyline join" on the node that is to join.');
  // Whatever could fail here is tried before the token is spent.
  await trustList.load();
  trustList.refuseIfBlocked(issuer);

  const addresses = [...given.map(withoutPeerId), ...token.addresses];
  const welcome = await network.dialler.visit(addresses, maker, { secret, name }).catch((error: unknown) => {
    if (error instanceof LeylineError) throw error;
    throw new LeylineError(
      'no-peer',
      `cannot reach the ${admin ? 'admin' : 'issuer'} at ${addresses.join(', ')}: ${messageOf(error)}`,
      'Its node must be running. If it is at another address, give that with --peer.',
    );
  });
  const membership = membershipIn(issuer, trust, welcome.credentials);
  await trustList.allow([membership.issuer], { issuer: true, label: labelFor(trust, membership, welcome.name) });
  await learnInSlices(trust, welcome.credentials);

  const lastSeen = trust.now();
  const peers = [
    { key: maker, addresses: [...new Set([welcome.address, ...token.addresses])] },
    ...(welcome.members ?? []),
  ].filter(({ key }) => key !== trust.self && trust.trusts(key));
  for (const { key, addresses } of peers) {
    const contact = network.mesh.suggest(key, addresses);
    contact?.seen(lastSeen);
    contact?.retryAt(0);
  }
  await store.commit([
    // What was learned is already on its way to the disk. This much must be there before the command returns.
    ...trust.chainOf(trust.self).map(storing),
    ...peers.map(({ key, addresses }): StoreChange => [
      'peers',
      key,
      { addresses: addresses.map(withoutPeerId), lastSeen },
    ]),
  ]);
  return membership;
}
