import { pendingKeys } from '../diagnosis/explain.js';
import { publicIdentity } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import { membersOf } from '../node/fleet/members.js';
import { rotate } from '../node/fleet/rotation.js';
import { AllowOptionsSchema } from '../node/fleet/trust-list.js';
import { fields, list, words } from '../util/schema.js';
import { Nothing, operation } from './operation.js';

const keys = list(words(128), LIMITS.offers);

export const trustOperations = {
  allow: operation('write', fields({ keys, terms: AllowOptionsSchema }), async (node, args) => {
    const { trust, trustList } = node.home;
    const entries = await trustList.allow(args.keys, args.terms);
    await node.settle();
    const hasLimits = (key: string): boolean =>
      trust
        .membershipsOf(key)
        .some(({ certificate: { kind, tags, expiresAt } }) => kind === 'reader' || (tags ?? expiresAt));
    return { entries, widened: entries.map(({ publicKey }) => publicKey).filter(hasLimits) };
  }),

  block: operation('write', fields({ keys }), async (node, args) => ({
    entries: await node.home.trustList.block(args.keys),
  })),

  remove: operation('write', fields({ keys }), async (node, args) => {
    const entries = await node.home.trustList.remove(args.keys);
    const stillTrusted = entries.map(({ publicKey }) => publicKey).filter((key) => node.home.trust.trusts(key));
    if (stillTrusted.length > 0) await node.settle();
    return { entries, stillTrusted };
  }),

  trust: operation('read', Nothing, ({ home: { trust, trustList, authority } }) => ({
    entries: trustList.list(),
    problem: trustList.problem,
    members: membersOf(trust, authority.ownFleet).filter(({ state, kind }) => state === 'active' && kind !== 'issuer')
      .length,
  })),

  pending: operation('node', Nothing, (node) => ({ keys: pendingKeys(node.home.registry, node.peers.links) })),

  rotate: operation('stopped', Nothing, async ({ home }) => {
    const cancelledInvites = home.issuer.invites().length;
    return { identity: publicIdentity((await rotate(home)).publicKey), cancelledInvites };
  }),
};
