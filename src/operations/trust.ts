import * as v from 'valibot';
import { withoutPeerId } from '../util/address.js';
import { MEMBER_NAME } from '../trust/credentials.js';
import { LeylineError } from '../util/errors.js';
import { publicIdentity } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import { HOUR } from '../util/duration.js';
import { Count, duration, fields, list, words } from '../util/schema.js';
import { decodeToken } from '../trust/token.js';
import { Scope } from '../trust/entry.js';
import { pendingKeys } from '../diagnosis/explain.js';
import { join } from '../node/fleet/join.js';
import { rotate } from '../node/fleet/rotation.js';
import { AllowOptionsSchema } from '../node/fleet/trust-list.js';
import { Nothing, operation } from './operation.js';

const keys = list(words(128), LIMITS.offers);

const InviteSchema = fields({
  expires: v.optional(duration(1), HOUR),
  uses: v.optional(
    v.pipe(Count, v.minValue(1, 'must be at least 1'), v.maxValue(LIMITS.offers, `must be at most ${LIMITS.offers}`)),
    1,
  ),
  valid: v.optional(duration(1000)),
  tags: v.optional(Scope),
});

const JoinSchema = fields({
  token: v.pipe(v.string(), v.transform(decodeToken)),
  name: v.optional(v.pipe(v.string(), v.regex(MEMBER_NAME, 'must be up to 48 letters, digits, dots and dashes'))),
});

export const trustOperations = {
  allow: operation('write', fields({ keys, terms: AllowOptionsSchema }), async (node, args) => {
    const entries = await node.home.trustList.allow(args.keys, args.terms);
    await node.settle();
    const { trust } = node.home;
    const certified = entries.map(({ publicKey }) => publicKey).filter((key) => trust.certificatesOf(key).length > 0);
    return {
      entries,
      revoked: certified.filter((key) => trust.wasRevoked(key)),
      members: certified.filter((key) => key !== trust.self && !trust.wasRevoked(key)),
    };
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

  trust: operation('read', Nothing, (node) => ({
    entries: node.home.trustList.list(),
    problem: node.home.trustList.problem,
    members: node.home.issuer.members().filter(({ state }) => state === 'active').length,
  })),

  pending: operation('node', Nothing, (node) => ({ keys: pendingKeys(node.home.registry, node.peers.links) })),

  invite: operation('write', InviteSchema, async (node, terms) => {
    const { addresses } = node;
    if (addresses.length === 0)
      throw new LeylineError(
        'no-node',
        'an invite needs an address at which this node can be reached',
        'Start it first: leyline serve --detach',
      );
    return {
      invite: await node.home.issuer.invite(terms, addresses.map(withoutPeerId)),
      listens: node.listening.length > 0,
    };
  }),

  invites: operation('read', Nothing, (node) => ({ invites: node.home.issuer.invites() })),

  cancel: operation('write', fields({ id: words(64) }), async (node, { id }) => ({
    invite: await node.home.issuer.cancel(id),
  })),

  members: operation('read', Nothing, ({ home: { issuer, trust } }) => ({
    members: issuer.members(),
    joined: [...new Set(trust.certificatesOf(trust.self).map((each) => trust.labelOf(each.issuer) ?? each.issuer))],
  })),

  join: operation('sign', JoinSchema, async (node, { token, name }) => {
    const membership = await node.withNetwork((network) => join(node.home, network, token, name));
    // The second round is for the members that the first one brought news of.
    await node.settle();
    await node.settle();
    return { membership, listens: node.listening.length > 0 };
  }),

  revoke: operation('write', fields({ key: words(128) }), async (node, { key }) => {
    const member = await node.home.issuer.revoke(key);
    return {
      member,
      stillTrusted: node.home.trust.trusts(member.publicKey),
      delivery: await node.acknowledgements(),
    };
  }),

  rotate: operation('stopped', Nothing, async ({ home }) => {
    const cancelledInvites = home.issuer.invites().length;
    return { identity: publicIdentity((await rotate(home)).publicKey), cancelledInvites };
  }),
};
