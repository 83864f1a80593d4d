import { call } from '../../client/call.js';
import { subcommand, type Define } from '../command.js';
import { printChanged, waitingNote } from '../output/describe.js';

export const undrain: Define = (program, session) => {
  const { out } = session;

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
