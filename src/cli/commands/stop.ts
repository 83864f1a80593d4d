import { noNode } from '../../api/caller.js';
import { isGone, send } from '../../api/client.js';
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
    let pid = '';
    const ended = new Promise((resolve, reject) =>
      response
        .on('data', (chunk: Buffer) => (pid += chunk.toString()))
        .on('error', (error) => (isGone(error) ? resolve(error) : reject(error))),
    );
    await out.during('Stopping', ended);
    await out.result({ stopped: true, pid: Number(pid) }, () => out.lines(`stopped (pid ${Number(pid)})`));
  });
};
