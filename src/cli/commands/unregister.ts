import { call } from '../../client/call.js';
import { repeatable, subcommand, type Define } from '../command.js';
import { printChanged } from '../output/describe.js';

export const unregister: Define = (program, session) => {
  subcommand(program, 'unregister <name|id>', {
    summary: 'Remove a service, and withdraw it everywhere',
    details: 'A name without --instance means every instance of it.',
    examples: ['leyline unregister api', 'leyline unregister worker --instance 2'],
  })
    .option('--instance <text>', 'only this instance')
    .option('--peer <addr>', 'also tell this peer now, even with no node running', repeatable)
    .action(async (service: string, { instance, peer }: { instance?: string; peer?: string[] }) => {
      const { out, target } = session;
      await printChanged(
        out,
        'unregistered',
        await out.during('Unregistering', call(target, 'unregister', { service, instance, peers: peer })),
      );
    });
};
