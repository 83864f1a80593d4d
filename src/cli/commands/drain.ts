import { call } from '../../client/call.js';
import { subcommand, type Define } from '../command.js';
import { printChanged, waitingNote } from '../output/describe.js';

export const drain: Define = (program, session) => {
  const { out } = session;

  subcommand(program, 'drain <name|id>', {
    summary: 'Withdraw a service for maintenance',
    details: 'It stays registered, and stays withdrawn across restarts until undrained.',
    examples: ['leyline drain api --reason "kernel upgrade"'],
  })
    .option('--instance <text>', 'only this instance')
    .option('--reason <text>', 'a note for "discover --local"')
    .action(async (service: string, options: object) =>
      printChanged(
        out,
        'drained',
        await out.during('Draining', call(session.target, 'drain', { service, ...options })),
      ),
    );

  subcommand(program, 'undrain <name|id>', {
    summary: 'Advertise a drained service again',
    details: 'A service with a check is checked first.',
    examples: ['leyline undrain api'],
  })
    .option('--instance <text>', 'only this instance')
    .action(async (service: string, options: object) => {
      const reply = await out.during('Undraining', call(session.target, 'undrain', { service, ...options }));
      await printChanged(out, 'undrained', reply);
      out.note(...reply.waiting.map(waitingNote));
    });
};
