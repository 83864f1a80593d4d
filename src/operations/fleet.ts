import * as v from 'valibot';
import { LIMITS } from '../model/limits.js';
import { networkFields } from '../model/settings.js';
import { assign, demote, promote, reserve, revoke, type Handover } from '../node/fleet/administration.js';
import { join } from '../node/fleet/join.js';
import { leave } from '../node/fleet/leave.js';
import { livenessOf, membersOf, type Liveness, type Member } from '../node/fleet/members.js';
import { whoText } from '../node/fleet/membership.js';
import { makePass } from '../node/fleet/passes.js';
import type { Node } from '../node/node.js';
import { MEMBER_NAME, MOST_HOLDERS, MOST_ROLES, subjectOf, type Statement } from '../trust/credentials.js';
import { Scope } from '../trust/entry.js';
import { decodeToken } from '../trust/token.js';
import type { Trust } from '../trust/trust.js';
import { readRole, resolveWho } from '../trust/who.js';
import { withoutPeerId } from '../util/address.js';
import { DAY, HOUR, SECOND } from '../util/duration.js';
import { LeylineError } from '../util/errors.js';
import { Count, Flag, duration, fields, list, words } from '../util/schema.js';
import { Nothing, operation } from './operation.js';

const Named = words(128);
const Name = v.pipe(v.string(), v.regex(MEMBER_NAME, 'must be up to 48 letters, digits, dots and dashes'));
const Roles = v.pipe(
  list(words(128), MOST_ROLES),
  v.transform((roles) => [...new Set(roles.map((role) => readRole(role, '--role')))]),
);
const Valid = duration(SECOND, 36_500 * DAY);

const InviteSchema = fields({
  expires: v.optional(duration(1), HOUR),
  uses: v.optional(
    v.pipe(Count, v.minValue(1, 'must be at least 1'), v.maxValue(LIMITS.offers, `must be at most ${LIMITS.offers}`)),
    1,
  ),
  valid: v.optional(Valid),
  tags: v.optional(Scope),
  roles: v.optional(Roles),
  readOnly: v.optional(Flag),
  fleet: v.optional(Named),
  newFleet: v.optional(Flag),
});
const PassSchema = fields({
  name: Name,
  valid: v.optional(Valid, 90 * DAY),
  roles: v.optional(Roles),
  fleet: v.optional(Named),
});
const JoinSchema = fields({
  token: v.pipe(v.string(), v.transform(decodeToken)),
  name: v.optional(Name),
  peers: networkFields.peers,
});
const DismissalSchema = fields({ key: Named, since: v.optional(duration(1)) });
const reserved = { service: words(LIMITS.name), fleet: v.optional(Named) };

/** One thing that an admin did. */
export interface Deed {
  kind: Statement['kind'];
  /** A member's name or key, or a reserved name. */
  subject: string;
}

function deedsIn(trust: Trust, { kept, voided }: Handover): { kept: Deed[]; voided: Deed[] } {
  const deedOf = (statement: Statement): Deed => ({
    kind: statement.kind,
    subject: 'name' in statement ? statement.name : whoText(trust, subjectOf(statement)),
  });
  const deeds = (statements: Statement[]): Deed[] => statements.filter(({ kind }) => kind !== 'cutoff').map(deedOf);
  return { kept: deeds(kept), voided: deeds(voided) };
}

/** The result of a change, with how peers took it, and the members that are too old to heed more than the issuer's word. */
async function announced<Result>(node: Node, result: Result) {
  const { trust, holdings } = node.home.registry;
  const outdated = [...holdings.values()]
    .filter(({ key, reachable, presence, node }) => key !== trust.self && reachable && presence?.running && !node)
    .map(({ key }) => whoText(trust, key));
  return { ...result, outdated, delivery: await node.acknowledgements() };
}

function listMembers({ home, peers, listening }: Node): (Member & Partial<Liveness>)[] {
  const { trust, authority, registry } = home;
  const isFounded = authority.fleets.includes(authority.ownFleet);
  const members = trust.fleets.slice(isFounded ? 0 : 1).flatMap((fleet) => membersOf(trust, fleet));
  if (listening.length === 0) return members;
  const lastSeen = new Map(peers.contacts.map((contact) => [contact.key, contact.lastSeen]));
  return members.map((each) => ({ ...each, ...livenessOf(registry, each.publicKey, lastSeen.get(each.publicKey)) }));
}

export const fleetOperations = {
  invite: operation('write', InviteSchema, async (node, terms) => {
    const { addresses, home } = node;
    home.authority.choose(terms);
    if (addresses.length === 0)
      throw new LeylineError(
        'no-node',
        'an invite needs an address at which this node can be reached',
        'Start it first: leyline serve --detach',
      );
    return {
      invite: await home.issuer.invite(terms, addresses.map(withoutPeerId)),
      listens: node.listening.length > 0,
    };
  }),

  invites: operation('read', Nothing, (node) => ({ invites: node.home.issuer.invites() })),

  cancel: operation('write', fields({ id: words(64) }), async (node, { id }) => ({
    invite: await node.home.issuer.cancel(id),
  })),

  pass: operation('write', PassSchema, async (node, terms) => announced(node, { made: await makePass(node, terms) })),

  join: operation('sign', JoinSchema, async (node, { token, ...options }) => {
    const membership = await node.withNetwork((network) => join(node.home, network, token, options));
    // The second round is for the members that the first one brought news of.
    await node.settle();
    await node.settle();
    return { membership, listens: node.listening.length > 0 };
  }),

  leave: operation('write', fields({ issuer: v.optional(Named) }), async (node, { issuer }) => ({
    departure: await leave(node, issuer),
    share: node.home.share,
  })),

  members: operation('read', Nothing, (node) => ({ members: listMembers(node) })),

  revoke: operation('write', DismissalSchema, async (node, { key, since }) => {
    const { trust, authority } = node.home;
    const { member, ...handover } = await revoke(authority, key, since);
    return announced(node, { member, ...deedsIn(trust, handover), asAdmin: member.fleet !== trust.self });
  }),

  promote: operation('write', fields({ key: Named }), async (node, { key }) =>
    announced(node, { member: await promote(node.home.authority, key) }),
  ),

  demote: operation('write', DismissalSchema, async (node, { key, since }) => {
    const { member, ...handover } = await demote(node.home.authority, key, since);
    return announced(node, { member, ...deedsIn(node.home.trust, handover) });
  }),

  assign: operation('write', fields({ key: Named, roles: v.optional(Roles, []) }), async (node, { key, roles }) =>
    announced(node, { member: await assign(node.home.authority, key, roles) }),
  ),

  reserve: operation(
    'sign',
    fields({ ...reserved, for: v.pipe(list(Named, MOST_HOLDERS), v.nonEmpty('is required')) }),
    async (node, { service, for: typed, fleet }) => {
      const { trust, authority } = node.home;
      const who = [...new Set(typed.map((each) => resolveWho(trust, each, '--for')))];
      const name = await reserve(authority, service, who, { fleet });
      return announced(node, { reservation: { name, for: who }, holders: who.map((each) => whoText(trust, each)) });
    },
  ),

  release: operation('write', fields(reserved), async (node, { service, fleet }) =>
    announced(node, { reservation: { name: await reserve(node.home.authority, service, [], { fleet }) } }),
  ),

  reserved: operation('read', Nothing, ({ home: { trust } }) => ({
    reservations: trust.fleets.flatMap(({ issuer, reservations }) =>
      reservations.list.map(({ name, for: who }) => ({
        name,
        for: who,
        holders: who.map((each) => whoText(trust, each)),
        fleet: issuer,
      })),
    ),
  })),
};
