import { call } from '../../client/call.js';
import { splitList } from '../../util/arguments.js';
import { repeatable, subcommand, type Define } from '../command.js';
import { when } from '../output/describe.js';
import { fleetOption, outdatedNotes } from './trust-admin.js';

export const pass: Define = (program, session) => {
  subcommand(program, 'pass', {
    summary: 'Print a secret with which any number of jobs can look services up',
    details:
      'Run it on the issuer or an admin. With the secret in LEYLINE_PASS, discover, resolve, watch, connect and mcp need no home and no join, and any member answers them. A pass offers nothing. End it with "leyline trust revoke NAME".',
    examples: ['leyline pass --name ci', 'leyline pass --name deploy --valid 30d --role deploy'],
  })
    .requiredOption('--name <name>', 'what it is called among the members')
    .option('--valid <duration>', 'how long it lasts (default: 90d)')
    .option('--role <role>', 'give it this role', repeatable)
    .addOption(fleetOption())
    .action(async ({ role, ...terms }: { role?: string[] }) => {
      const { out, target } = session;
      const { made, outdated } = await call(target, 'pass', { ...terms, roles: splitList(role) });
      await out.result(made, async () => {
        await out.lines(made.pass);
        out.note(`Keep it secret, and give it to jobs as LEYLINE_PASS (expires ${when(out, made.expiresAt)})`);
      });
      out.note(...outdatedNotes(outdated));
    });
};
