import type { StoreChange } from '../../home/store.js';
import { withoutPeerId } from '../../util/address.js';
import { isAuthentic, type Certificate } from '../../trust/credentials.js';
import { LeylineError, invalid, messageOf } from '../../util/errors.js';
import type { Token } from '../../trust/token.js';
import { hostName, storing } from './issuer.js';
import type { Network } from '../../net/network.js';
import type { Home } from '../home.js';

export interface Membership {
  issuer: string;
  name: string;
  expiresAt?: number;
  tags?: string[];
}

/** Redeems a token, and from then on trusts its issuer and the issuer's members. Safe to repeat after a crash. */
export async function join(
  { trust, trustList, store, clock }: Home,
  network: Network,
  { issuer, secret, addresses }: Token,
  name = hostName(),
): Promise<Membership> {
  if (issuer === trust.self)
    throw invalid('this node made that token', 'Run "leyline join" on the node that is to join.');
  trustList.refuseIfBlocked(issuer);

  const welcome = await network.visit(addresses, issuer, { secret, name }).catch((error: unknown) => {
    if (error instanceof LeylineError) throw error;
    throw new LeylineError(
      'no-peer',
      `cannot reach the issuer at ${addresses.join(', ')}: ${messageOf(error)}`,
      'Its node must be running. If that address is wrong, start it with --announce.',
    );
  });
  const certificate = welcome.credentials.find(
    (each): each is Certificate => each.kind === 'certificate' && each.issuer === issuer && each.member === trust.self,
  );
  if (!certificate || !isAuthentic(certificate))
    throw new LeylineError('refused', 'the issuer gave no valid certificate');

  const label =
    trust.entryFor(issuer)?.label ??
    (trust.entries.some((entry) => entry.label === welcome.name) ? undefined : welcome.name);
  await trustList.allow([issuer], { issuer: true, label: label === certificate.name ? `${label}-issuer` : label });
  trust.learn(welcome.credentials);
  const lastSeen = clock.source.wall();
  const peers = [
    { key: issuer, addresses: [...new Set([welcome.address, ...addresses])] },
    ...(welcome.members ?? []),
  ].filter(({ key }) => key !== trust.self && trust.trusts(key));
  for (const { key, addresses } of peers)
    Object.assign(network.mesh.suggest(key, addresses) ?? {}, { lastSeen, nextTry: 0, failures: 0 });
  await store.commit([
    ...[...trust.credentials.values()].map(storing),
    ...peers.map(({ key, addresses }): StoreChange => [
      'peers',
      key,
      { addresses: addresses.map(withoutPeerId), lastSeen },
    ]),
  ]);
  return { issuer, name: certificate.name, expiresAt: certificate.expiresAt, tags: certificate.tags };
}
