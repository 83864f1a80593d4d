import { call } from '../../client/call.js';
import { repeatable, subcommand, type Define } from '../command.js';
import { terms } from '../output/describe.js';

export const join: Define = (program, session) => {
  subcommand(program, 'join <token>', {
    summary: 'Join the fleet of the node that made a token',
    details:
      'This node then trusts the issuer and all its members, and they trust it. With - the token is read from stdin, which keeps it out of the process list.',
    examples: ['leyline join TOKEN', 'ssh hub leyline invite | leyline join - --name web-3'],
  })
    .option('--name <label>', 'what the other members call this node (default: its host name)')
    .option('--peer <address>', "where the token's maker is now, if it has moved", repeatable)
    .action(async (given: string, { name, peer }: { name?: string; peer?: string[] }) => {
      const { out, target } = session;
      const token = given === '-' ? (await (await import('../input.js')).readInput('-')).bytes.toString() : given;
      const { membership, listens } = await out.during('Joining', call(target, 'join', { token, name, peers: peer }));
      const { tags, expiresAt, roles, readOnly } = membership;
      const granted = [
        terms(out, { tags, expiresAt }),
        readOnly ? ', read-only' : '',
        roles ? `, with the roles ${roles.join()}` : '',
      ];
      await out.result(membership, () => out.lines(`joined as ${membership.name}${granted.join('')}`));
      if (!listens && !out.json) out.note('To advertise services and stay up to date, run: leyline serve --detach');
    });
};
