import { call } from '../../client/call.js';
import { noNode, send } from '../../client/socket.js';
import { codeOf, otherVersion } from '../../util/errors.js';
import { subcommand, type Define } from '../command.js';
import { printStatus } from './status.js';

export const restart: Define = (program, session) => {
  subcommand(program, 'restart', {
    summary: "Start the installed version in the node's place",
    details:
      'It keeps its options and reads its config again. Peers go on showing its services meanwhile. Returns once it has caught up.',
    examples: ['leyline restart'],
  }).action(async () => {
    const { out, target } = session;
    const asked = send(target.paths, { method: 'POST', path: '/v1/restart' }).catch((error: unknown) => {
      const hint = 'Run "leyline stop", and start the node again.';
      throw codeOf(error) === 'not-found' && !target.paths.appSocket ? otherVersion(hint) : error;
    });
    const response = await out.during('Restarting', asked);
    if (!response) throw noNode(target.paths);
    response.resume();
    await printStatus(out, await out.during('Catching up', call(target, 'settled', {})));
  });
};
