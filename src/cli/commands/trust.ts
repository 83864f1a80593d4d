import type { Command } from 'commander';
import { call } from '../../client/call.js';
import { splitList } from '../../util/arguments.js';
import { plural } from '../../util/text.js';
import type { ListedEntry } from '../../node/fleet/trust-list.js';
import { repeatable, subcommand, type Define, type Session } from '../command.js';
import { terms, when } from '../output/describe.js';
import type { Output } from '../output/output.js';
import type { Column } from '../output/table.js';
import { defineAdminCommands } from './trust-admin.js';
import { defineFleetCommands, defineInviteCommands } from './trust-fleet.js';

const COLUMNS: Column[] = [
  { title: 'KEY', fit: 'cut' },
  { title: 'ACTION', colour: (action) => (action === 'block' ? 'red' : 'green') },
  { title: 'LABEL', fit: 'cut' },
  { title: 'SCOPE', fit: 'cut' },
  { title: 'EXPIRES' },
];

function printEntries(out: Output, done: string, entries: ListedEntry[]): Promise<void> {
  return out.result(entries, () =>
    out.lines(...entries.map((entry) => `${done} ${entry.publicKey}${terms(out, entry)}`)),
  );
}

function defineListCommands(group: Command, session: Session): void {
  const { out } = session;

  subcommand(group, 'allow <key...>', {
    summary: "Accept a provider's services",
    details:
      'A key is 64 hex digits, a peer ID or a label. Allowing it again changes only the terms given; to drop a scope or an expiry, remove the entry first. An expiry that has passed is dropped.',
    examples: ['leyline trust allow KEY --label web-1', "leyline trust allow KEY --tag 'ci:*' --expires 7d"],
  })
    .option('--label <label>', 'a name for it in tables and commands')
    .option('--tag <pattern>', 'accept only services whose tags all match one of these', repeatable)
    .option('--expires <duration>', 'stop accepting it after this long')
    .option('--issuer', 'also accept every member that it certifies')
    .action(async (keys: string[], { tag, ...given }: { tag?: string[] }) => {
      const { entries, widened } = await out.during(
        'Fetching',
        call(session.target, 'allow', { keys, terms: { ...given, tags: splitList(tag) } }),
      );
      await printEntries(out, 'allowed', entries);
      for (const key of widened)
        out.note(
          `On this node, the entry replaces the limits of that membership. To undo that: leyline trust remove ${key}`,
        );
    });

  subcommand(group, 'block <key...>', {
    summary: 'Refuse a key and its successors',
    details: 'A block beats any allow or membership.',
    examples: ['leyline trust block web-1'],
  }).action(async (keys: string[]) =>
    printEntries(out, 'blocked', (await out.during('Blocking', call(session.target, 'block', { keys }))).entries),
  );

  subcommand(group, 'remove <key...>', {
    summary: 'Take an allow or a block off the list',
    examples: ['leyline trust remove web-1'],
  }).action(async (keys: string[]) => {
    const { entries, stillTrusted } = await out.during('Fetching', call(session.target, 'remove', { keys }));
    await printEntries(out, 'removed', entries);
    out.note(
      ...stillTrusted.map((key) => `${key} is trusted as a member of a fleet. To refuse it: leyline trust block KEY`),
    );
  });

  subcommand(group, 'list', { summary: 'Show the trust list', examples: ['leyline trust list'] }).action(async () => {
    const { entries, problem, members } = await call(session.target, 'trust', {});
    if (problem) out.note(`warning: this is the last good list, since ${problem}`);
    const rows = entries.map(({ publicKey, action, issuer, label, tags, expiresAt }) => [
      publicKey,
      issuer ? 'issuer' : action,
      label ?? '',
      tags?.join() ?? '',
      when(out, expiresAt),
    ]);
    await out.result(entries, () =>
      out.table(
        { columns: COLUMNS, rows },
        members > 0
          ? 'The trust list is empty.'
          : 'The trust list is empty. Add to it with "leyline trust allow KEY" or "leyline join TOKEN".',
      ),
    );
    if (members > 0 && !out.json)
      out.note(`This node also trusts its fleet of ${plural(members, 'member')}: leyline trust members`);
  });

  subcommand(group, 'pending', {
    summary: 'List keys that were seen and are not allowed',
    details: 'Compare a key with "leyline keys show" on its node before allowing it.',
    examples: ['leyline trust pending'],
  }).action(async () => {
    const { keys } = await call(session.target, 'pending', {});
    const lines = keys.flatMap(({ multiaddrs, lastSeen, command }) => [
      `# ${multiaddrs[0] ?? 'address unknown'}, seen ${when(out, lastSeen)}`,
      command,
    ]);
    await out.result(keys, async () =>
      keys.length > 0 ? out.lines(...lines) : out.note('No keys are waiting to be allowed.'),
    );
  });
}

export const trust: Define = (program, session) => {
  const group = subcommand(program, 'trust', {
    summary: 'Choose whose services this node accepts',
    details: 'A node accepts only itself until told otherwise. Trust is one-way.',
    examples: ['leyline trust pending', 'leyline trust allow KEY --label web-1'],
  }).helpCommand(false);
  defineListCommands(group.commandsGroup('The trust list:'), session);
  defineFleetCommands(group.commandsGroup('On any node of a fleet:'), session);
  defineAdminCommands(group.commandsGroup('On the issuer or an admin:'), session);
  defineInviteCommands(group, session);
};
