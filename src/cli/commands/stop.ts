import { noNode, stopNode } from '../../client/socket.js';
import { milliseconds, subcommand, type Define } from '../command.js';

export const stop: Define = (program, session) => {
  subcommand(program, 'stop', {
    summary: 'Stop the node',
    details: 'Its services are withdrawn everywhere, and stay saved for the next start. Returns once it has ended.',
    examples: ['leyline stop', 'leyline stop --keep 2m'],
  })
    .option(
      '--keep <duration>',
      'ask peers to go on showing its services for this long, at most their TTL',
      milliseconds,
    )
    .action(async ({ keep }: { keep?: number }) => {
      const { out, target } = session;
      const pid = await out.during('Stopping', stopNode(target.paths, keep));
      if (pid === undefined) throw noNode(target.paths);
      await out.result({ stopped: true, pid }, () => out.lines(`stopped (pid ${pid})`));
    });
};
