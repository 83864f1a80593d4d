import { call } from '../../client/call.js';
import { subcommand, type Define } from '../command.js';

export const leave: Define = (program, session) => {
  subcommand(program, 'leave [issuer]', {
    summary: 'Leave a fleet',
    details:
      'This node stops trusting the fleet, and the fleet stops trusting it. It can join again with a new token. Name the issuer if it is in several fleets.',
    examples: ['leyline leave'],
  }).action(async (issuer: string | undefined) => {
    const { out, target } = session;
    const { departure, share } = await out.during('Leaving', call(target, 'leave', { issuer }));
    await out.result(departure, () => out.lines('left the fleet'));
    if (departure.told === 0)
      out.note('No member could be told. To be sure, run this on the issuer or an admin: leyline trust revoke NAME');
    if (share !== 'none')
      out.note(
        'Outside a fleet, anyone who can reach this node can read its services. To stop that: leyline serve --share none',
      );
  });
};
