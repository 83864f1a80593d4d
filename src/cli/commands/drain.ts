import { call } from '../../client/call.js';
import { subcommand, type Define } from '../command.js';
import { printChanged } from '../output/describe.js';

export const drain: Define = (program, session) => {
  const { out } = session;

  subcommand(program, 'drain <name|id>', {
    summary: 'Withdraw a service for maintenance',
    details: 'It stays registered, and stays withdrawn across restarts until undrained.',
    examples: ['leyline drain api --reason "kernel upgrade"'],
  })
    .option('--instance <text>', 'only this instance')
    .option('--reason <text>', 'why, as "discover --explain" and "events" show it, on other nodes too')
    .action(async (service: string, options: object) =>
      printChanged(
        out,
        'drained',
        await out.during('Draining', call(session.target, 'drain', { service, ...options })),
      ),
    );
};
