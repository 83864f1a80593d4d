import { noNode, send, textOf } from '../../client/socket.js';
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
      const response = await send(target.paths, {
        method: 'POST',
        path: keep === undefined ? '/v1/stop' : `/v1/stop?keep=${keep}`,
      });
      if (!response) throw noNode(target.paths);
      const pid = Number(await out.during('Stopping', textOf(response)));
      await out.result({ stopped: true, pid }, () => out.lines(`stopped (pid ${pid})`));
    });
};
