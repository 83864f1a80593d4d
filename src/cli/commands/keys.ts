import { call } from '../../client/call.js';
import { plural } from '../../util/text.js';
import { subcommand, type Define } from '../command.js';
import { printIdentity } from '../output/describe.js';

export const keys: Define = (program, session) => {
  const { out } = session;
  const group = subcommand(program, 'keys', {
    summary: "Make, show or rotate this node's key",
    examples: ['leyline keys show'],
  }).helpCommand(false);

  subcommand(group, 'gen', {
    summary: 'Make the identity',
    details: 'It refuses to replace one. "leyline serve" makes one too, if there is none.',
    examples: ['leyline keys gen'],
  })
    .option('--force', 'replace the identity, keeping the old one as a backup')
    .action(async ({ force = false }: { force?: boolean }) => {
      const identity = await (await import('../../client/identity.js')).generateIdentity(session.target, force);
      await printIdentity(out, identity);
      if (identity.backup) out.note(`The old identity is kept in ${identity.backup}.`);
    });

  subcommand(group, 'show', {
    summary: 'Print the public identity',
    examples: ['leyline keys show --json | jq -r .publicKey'],
  }).action(async () =>
    printIdentity(out, await (await import('../../client/identity.js')).showIdentity(session.target)),
  );

  subcommand(group, 'rotate', {
    summary: 'Move to a new key, keeping services and trust',
    details:
      'The old key signs its successor and is then destroyed. Peers carry over its label, scope and membership when they next connect. Its open invites are cancelled, and earlier backups of its home no longer work.',
    examples: ['leyline keys rotate'],
  }).action(async () => {
    const { identity, cancelledInvites } = await out.during('Rotating', call(session.target, 'rotate', {}));
    await printIdentity(out, identity);
    if (cancelledInvites > 0) out.note(`Cancelled ${plural(cancelledInvites, 'open invite')} that named the old key.`);
  });
};
