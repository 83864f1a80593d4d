import { noNode, send, textOf } from '../../client/socket.js';
import { subcommand, type Define } from '../command.js';

export const stop: Define = (program, session) => {
  subcommand(program, 'stop', {
    summary: 'Stop the node',
    details: 'Its services are withdrawn everywhere, and stay saved for the next start. Returns once it has ended.',
    examples: ['leyline stop'],
  }).action(async () => {
    const { out, target } = session;
    const response = await send(target.paths, { method: 'POST', path: '/v1/stop' });
    if (!response) throw noNode(target.paths);
    const pid = Number(await out.during('Stopping', textOf(response)));
    await out.result({ stopped: true, pid }, () => out.lines(`stopped (pid ${pid})`));
  });
};
