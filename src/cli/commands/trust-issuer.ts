import type { Command } from 'commander';
import { call } from '../../client/call.js';
import { formatDuration } from '../../util/duration.js';
import { subcommand, type Session } from '../command.js';
import { deliveryNotes, when } from '../output/describe.js';
import type { Column } from '../output/table.js';

const MEMBER_COLUMNS: Column[] = [
  { title: 'NAME', fit: 'cut' },
  { title: 'KEY', fit: 'cut' },
  { title: 'STATE', colour: (state) => (state === 'active' ? 'green' : 'red') },
  { title: 'SCOPE', fit: 'cut' },
  { title: 'EXPIRES' },
];
const INVITE_COLUMNS: Column[] = [
  { title: 'ID' },
  { title: 'USES LEFT' },
  { title: 'EXPIRES' },
  { title: 'VALID FOR' },
  { title: 'SCOPE', fit: 'cut' },
];

/** The `trust` commands with which an issuer looks after its fleet. */
export function defineIssuerCommands(group: Command, session: Session): void {
  const { out } = session;

  subcommand(group, 'members', {
    summary: "List the members of this node's fleet",
    examples: ['leyline trust members'],
  }).action(async () => {
    const { members, joined } = await call(session.target, 'members', {});
    const none =
      joined.length > 0
        ? `This node has no members of its own. For the fleet that it joined, run this on ${joined.join(' or ')}.`
        : 'This node has no members. Make a token with: leyline invite';
    const rows = members.map(({ name, publicKey, state, tags, expiresAt }) => [
      name,
      publicKey,
      state,
      tags?.join() ?? '',
      when(out, expiresAt),
    ]);
    await out.result(members, () => out.table({ columns: MEMBER_COLUMNS, rows }, none));
  });

  subcommand(group, 'revoke <key>', {
    summary: 'Remove a member from every node',
    details:
      'The revocation is signed, reaches nodes that are away when they return, and covers the successors of the key. The key can never join again, though a node that allows it by key still accepts it. Like any stranger, it can still read what "serve --share" lets strangers read.',
    examples: ['leyline trust revoke web-3'],
  }).action(async (key: string) => {
    const { member, stillTrusted, delivery } = await call(session.target, 'revoke', { key });
    await out.result(member, () => out.lines(`revoked ${member.name} (${member.publicKey})`));
    out.note(...deliveryNotes(delivery, 'No node is running. Members will hear of it when "leyline serve" runs.'));
    if (stillTrusted)
      out.note(`This node's own trust list still allows it. To end that: leyline trust remove ${member.publicKey}`);
  });

  subcommand(group, 'invites', { summary: 'List the open invites', examples: ['leyline trust invites'] }).action(
    async () => {
      const { invites } = await call(session.target, 'invites', {});
      const rows = invites.map(({ id, usesLeft, expiresAt, valid, tags }) => [
        id,
        String(usesLeft),
        when(out, expiresAt),
        valid ? formatDuration(valid) : '',
        tags?.join() ?? '',
      ]);
      await out.result(invites, () => out.table({ columns: INVITE_COLUMNS, rows }, 'There are no open invites.'));
    },
  );

  subcommand(group, 'cancel <invite>', {
    summary: 'Cancel an invite, given its ID',
    examples: ['leyline trust cancel 3f9a1c07b2e4'],
  }).action(async (id: string) => {
    const { invite } = await call(session.target, 'cancel', { id });
    await out.result(invite, () => out.lines(`cancelled invite ${invite.id}`));
  });
}
