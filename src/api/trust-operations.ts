import * as v from 'valibot';
import { withoutPeerId } from '../model/address.js';
import { MEMBER_NAME } from '../model/credentials.js';
import { LeylineError } from '../model/errors.js';
import { publicIdentity } from '../model/keys.js';
import { HOUR, LIMITS } from '../model/limits.js';
import { Count, duration, fields, list, words } from '../model/schema.js';
import { decodeToken } from '../model/token.js';
import { Scope } from '../model/trust-entry.js';
import { pendingKeys } from '../node/explain.js';
import { join } from '../node/join.js';
import { assertRotatable, rotate } from '../node/rotation.js';
import { AllowOptionsSchema } from '../node/trust-list.js';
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
  allow: operation('write', fields({ keys, terms: AllowOptionsSchema }), async ({ node }, args) => {
    const entries = await node.trustList.allow(args.keys, args.terms);
    await node.peering?.settle();
    const { trust } = node;
    const certified = entries.map(({ publicKey }) => publicKey).filter((key) => trust.certificatesOf(key).length > 0);
    return {
      entries,
      revoked: certified.filter((key) => trust.wasRevoked(key)),
      members: certified.filter((key) => key !== trust.self && !trust.wasRevoked(key)),
    };
  }),

  block: operation('write', fields({ keys }), async ({ node }, args) => ({
    entries: await node.trustList.block(args.keys),
  })),

  remove: operation('write', fields({ keys }), async ({ node }, args) => {
    const entries = await node.trustList.remove(args.keys);
    const stillTrusted = entries.map(({ publicKey }) => publicKey).filter((key) => node.trust.trusts(key));
    if (stillTrusted.length > 0) await node.peering?.settle();
    return { entries, stillTrusted };
  }),

  trust: operation('read', Nothing, ({ node }) => ({
    entries: node.trustList.list(),
    problem: node.trustList.problem,
    members: node.issuer.members().filter(({ state }) => state === 'active').length,
  })),

  pending: operation('node', Nothing, ({ node }) => ({ keys: pendingKeys(node) })),

  invite: operation('write', InviteSchema, async ({ node }, terms) => {
    const addresses =
      node.peering?.network.addresses ?? node.registry.holding(node.trust.self).presence?.multiaddrs ?? [];
    if (addresses.length === 0)
      throw new LeylineError(
        'no-node',
        'an invite needs an address at which this node can be reached',
        'Start it first: leyline serve --detach',
      );
    return { ...(await node.issuer.invite(terms, addresses.map(withoutPeerId))), serving: node.isServing };
  }),

  invites: operation('read', Nothing, ({ node }) => ({ invites: node.issuer.invites() })),

  cancel: operation('write', fields({ id: words(64) }), async ({ node }, { id }) => ({
    invite: await node.issuer.cancel(id),
  })),

  members: operation('read', Nothing, ({ node: { issuer, trust } }) => ({
    members: issuer.members(),
    joined: [...new Set(trust.certificatesOf(trust.self).map((each) => trust.labelOf(each.issuer) ?? each.issuer))],
  })),

  join: operation('sign', JoinSchema, async ({ node }, { token, name }) => {
    const membership = await join(node, token, name);
    // The second round is for the members that the first one brought news of.
    if (node.isServing) await node.peering?.settle().then(() => node.peering?.settle());
    return { membership, serving: node.isServing };
  }),

  revoke: operation('write', fields({ key: words(128) }), async ({ node }, { key }) => {
    const member = await node.issuer.revoke(key);
    return {
      member,
      stillTrusted: node.trust.trusts(member.publicKey),
      delivery: await node.peering?.acknowledgements(),
    };
  }),

  rotate: operation('write', Nothing, async ({ node, daemon }) => {
    const cancelledInvites = node.issuer.invites().length;
    assertRotatable(node);
    const { publicKey } = await (daemon ? daemon.restart(rotate) : rotate(node));
    return { identity: publicIdentity(publicKey), cancelledInvites };
  }),
};
