import { Identity } from '../../model/keys.js';
import type { Draft } from '../../trust/credentials.js';
import { encodePass, type Pass } from '../../trust/pass.js';
import type { Trust } from '../../trust/trust.js';
import { withoutPeerId } from '../../util/address.js';
import { LeylineError } from '../../util/errors.js';
import { quote } from '../../util/text.js';
import type { Home } from '../home.js';
import type { Node } from '../node.js';
import type { FleetChoice } from './authority.js';
import { endOfMembership, joinedFleets } from './membership.js';

const MEMBERS_IN_PASS = 8;
const ADDRESSES_OF_EACH = 4;

export interface PassTerms extends FleetChoice {
  name: string;
  valid: number;
  roles?: string[];
}

/** Makes a read-only member whose key is handed over and not kept. */
export function makePass(
  node: Node,
  { name, valid, roles, ...choice }: PassTerms,
): Promise<{ pass: string; expiresAt: number }> {
  const { authority, trust } = node.home;
  return authority.inTurn(async () => {
    const fleet = authority.choose(choice);
    if (authority.isNameTaken(fleet, name))
      throw new LeylineError(
        'conflict',
        `a member is already called ${quote(name)}`,
        `Choose another --name, or end that one first: leyline trust revoke ${name}`,
      );
    // Those most likely to be there in months: the issuer, the admins, and then the members seen last.
    const rankOf = (key: string): number => Number(key === fleet.issuer) * 2 + Number(Boolean(fleet.promotionOf(key)));
    const isFullMember = (key: string): boolean =>
      key === fleet.issuer || fleet.liveCertificatesOf(key, trust.now()).some(({ kind }) => kind === 'certificate');
    const others = node.peers.contacts.filter(({ key, configured }) => !configured && isFullMember(key!));
    const peers = [{ key: trust.self, addresses: node.addresses, lastSeen: trust.now() }, ...others]
      .filter(({ addresses }) => addresses.length > 0)
      .sort((a, b) => rankOf(b.key!) - rankOf(a.key!) || (b.lastSeen ?? 0) - (a.lastSeen ?? 0))
      .slice(0, MEMBERS_IN_PASS)
      .map(({ key, addresses }) => ({
        key: key!,
        addresses: addresses.slice(0, ADDRESSES_OF_EACH).map(withoutPeerId),
      }));
    if (peers.length === 0)
      throw new LeylineError(
        'no-node',
        'a pass needs an address at which the fleet can be reached',
        'Start this node first: leyline serve --detach',
      );

    const identity = Identity.generate();
    const drafts = authority.admission(fleet, identity.publicKey, name, { valid, roles, readOnly: true });
    await authority.publish(
      fleet,
      drafts.map((draft): Draft => (draft.kind === 'reader' ? { ...draft, pass: true } : draft)),
    );
    const credentials = trust.chainOf(identity.publicKey);
    return {
      pass: encodePass({ key: identity.revealPrivateKey(), issuer: fleet.issuer, credentials, peers }),
      expiresAt: fleet.seatOf(identity.publicKey).certificates[0]!.expiresAt!,
    };
  });
}

/** Makes an empty home, which has the pass's key, a member of its fleet. */
export async function adoptPass({ trust, store }: Home, { issuer, credentials, peers }: Pass): Promise<void> {
  trust.setEntries([{ publicKey: issuer, action: 'allow', issuer: true }]);
  trust.learn(credentials);
  await store.commit(
    peers.map(({ key, addresses }, index) => ['peers', key, { addresses, lastSeen: peers.length - index }]),
  );
}

/** Why the pass that a home was made from no longer works, if it does not. */
export function faultOfPass(trust: Trust): LeylineError | undefined {
  const [fleet] = joinedFleets(trust);
  const end = fleet ? endOfMembership(trust, fleet) : 'void';
  if (!end) return undefined;
  const state = { revoked: 'was revoked', expired: 'has expired', void: 'is no longer valid' }[end];
  return new LeylineError(
    'refused',
    `the pass in LEYLINE_PASS ${state}`,
    'Make another with: leyline pass --name NAME',
  );
}
