import type { Command } from 'commander';
import { call } from '../../client/call.js';
import type { Reply } from '../../operations/index.js';
import { formatDuration } from '../../util/duration.js';
import { subcommand, type Session } from '../command.js';
import { when } from '../output/describe.js';
import type { Output } from '../output/output.js';
import type { Column } from '../output/table.js';

const MEMBER_COLUMNS: Column[] = [
  { title: 'NAME', fit: 'cut' },
  { title: 'KEY', fit: 'cut' },
  { title: 'STATE', colour: (state) => (state === 'active' ? 'green' : 'red') },
  { title: 'SCOPE', fit: 'drop' },
  { title: 'EXPIRES', fit: 'drop' },
  { title: 'KIND' },
  { title: 'ROLES', fit: 'cut' },
  { title: 'NODE', colour: (node) => (node === 'up' ? 'green' : 'dim') },
  { title: 'SINCE', fit: 'drop' },
  { title: 'VERSION', fit: 'drop' },
  { title: 'SERVICES', fit: 'drop' },
];
const INVITE_COLUMNS: Column[] = [
  { title: 'ID' },
  { title: 'USES LEFT' },
  { title: 'EXPIRES' },
  { title: 'VALID FOR' },
  { title: 'SCOPE', fit: 'cut' },
  { title: 'ROLES', fit: 'cut' },
];
const RESERVATION_COLUMNS: Column[] = [
  { title: 'NAME', fit: 'cut' },
  { title: 'FOR', fit: 'wrap' },
];

function memberRow(out: Output, member: Reply<'members'>['members'][number]): string[] {
  const { name, publicKey, state, tags, expiresAt, kind, roles, up, since, lastSeen, version, services } = member;
  const standing = [name, publicKey, state, tags?.join() ?? '', when(out, expiresAt), kind, roles.join()];
  if (up === undefined || kind === 'pass') return [...standing, '', '', '', ''];
  return [...standing, up ? 'up' : 'down', when(out, since ?? lastSeen), version ?? '', String(services)];
}

/** The `trust` commands that show a fleet, on any of its nodes. */
export function defineFleetCommands(group: Command, session: Session): void {
  const { out } = session;

  subcommand(group, 'members', {
    summary: 'List the whole fleet: roles, who is up, versions and services',
    examples: ['leyline trust members', "leyline trust members --json | jq -r '.[] | select(.up | not).name'"],
  }).action(async () => {
    const { members } = await call(session.target, 'members', {});
    const rows = members.map((member) => memberRow(out, member));
    const none = 'This node is in no fleet. Start one with "leyline invite", or run "leyline join TOKEN".';
    await out.result(members, () => out.table({ columns: MEMBER_COLUMNS, rows }, none));
    if (members.some(({ up }) => up === undefined) && !out.json)
      out.note('No node is running, so this is the fleet as last heard of, and who is up is not known.');
  });

  subcommand(group, 'reserved', { summary: 'List the reserved names', examples: ['leyline trust reserved'] }).action(
    async () => {
      const { reservations } = await call(session.target, 'reserved', {});
      const rows = reservations.map(({ name, holders }) => [name, holders.join(', ')]);
      await out.result(reservations, () => out.table({ columns: RESERVATION_COLUMNS, rows }, 'No name is reserved.'));
    },
  );
}

/** The `trust` commands for the invites that this node has made. */
export function defineInviteCommands(group: Command, session: Session): void {
  const { out } = session;

  subcommand(group, 'invites', {
    summary: 'List the open invites that this node made',
    examples: ['leyline trust invites'],
  }).action(async () => {
    const { invites } = await call(session.target, 'invites', {});
    const rows = invites.map(({ id, usesLeft, expiresAt, valid, tags, roles, readOnly }) => [
      id,
      String(usesLeft),
      when(out, expiresAt),
      valid ? formatDuration(valid) : '',
      readOnly ? 'read-only' : (tags?.join() ?? ''),
      roles?.join() ?? '',
    ]);
    await out.result(invites, () => out.table({ columns: INVITE_COLUMNS, rows }, 'There are no open invites.'));
  });

  subcommand(group, 'cancel <invite>', {
    summary: 'Cancel an invite, given its ID',
    examples: ['leyline trust cancel 3f9a1c07b2e4'],
  }).action(async (id: string) => {
    const { invite } = await call(session.target, 'cancel', { id });
    await out.result(invite, () => out.lines(`cancelled invite ${invite.id}`));
  });
}
