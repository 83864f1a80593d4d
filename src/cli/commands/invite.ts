import { Option } from 'commander';
import { call } from '../../client/call.js';
import { splitList, wholeNumber } from '../../util/arguments.js';
import { repeatable, subcommand, type Define } from '../command.js';
import { when } from '../output/describe.js';
import { fleetOption } from './trust-admin.js';

export const invite: Define = (program, session) => {
  subcommand(program, 'invite', {
    summary: "Print a token with which a node joins this one's fleet",
    details:
      'Run it on the issuer or an admin; a node that is in no fleet becomes the issuer of one. Members trust each other. Whoever holds the token can join, so keep it secret.',
    examples: ['leyline invite', 'leyline invite --uses 50 --expires 1d --role web', 'leyline invite --read-only'],
  })
    .option('--expires <duration>', 'how long the token works (default: 1h)')
    .option('--uses <n>', 'how many nodes may join with it (default: 1)')
    .option('--valid <duration>', 'how long each membership lasts (default: until revoked)')
    .option('--tag <pattern>', 'members may offer only services whose tags all match one of these', repeatable)
    .option('--role <role>', 'give members this role', repeatable)
    .addOption(new Option('--read-only', 'members may look up and offer nothing').conflicts('tag'))
    .addOption(
      new Option('--new-fleet', 'on a member: start a separate fleet, with this node as its issuer').conflicts('fleet'),
    )
    .addOption(fleetOption())
    .action(async ({ tag, role, uses, ...terms }: { tag?: string[]; role?: string[]; uses?: string }) => {
      const { out, target } = session;
      const { listens, invite: made } = await call(target, 'invite', {
        ...terms,
        uses: wholeNumber(uses),
        tags: splitList(tag),
        roles: splitList(role),
      });
      await out.result(made, async () => {
        await out.lines(made.token);
        out.note(`On the other node, run: leyline join TOKEN (expires ${when(out, made.expiresAt)})`);
      });
      if (!listens) out.note('No node is running here. The token works only while "leyline serve" runs.');
    });
};
