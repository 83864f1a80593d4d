import { call } from '../../client/call.js';
import type { Status } from '../../operations/node.js';
import { withoutPeerId } from '../../util/address.js';
import { subcommand, type Define } from '../command.js';
import type { Output } from '../output/output.js';

export function printStatus(out: Output, status: Status): Promise<void> {
  const { pid, state, publicKey, multiaddrs, socket, peers, services, unadvertised, http, dns, warnings } = status;
  const isStale = state && state !== 'current';
  return out.result(status, async () => {
    await out.facts([
      ['Running', `pid ${pid}`],
      ['State', isStale ? `${state}, so its answers may be stale` : undefined],
      ['Version', status.version === LEYLINE_VERSION ? undefined : `not ${LEYLINE_VERSION}, which is installed`],
      ['Public key', publicKey],
      ...multiaddrs.map((address, index): [string, string] => [
        index === 0 ? 'Address' : '',
        out.isTerminal ? withoutPeerId(address) : address,
      ]),
      ['Peers', String(peers)],
      ['Services', `${services.local} local, ${services.remote} remote`],
      ['Withheld', unadvertised > 0 ? `${unadvertised} of its own; for why: leyline discover --local` : undefined],
      ['Socket', socket],
      ['App socket', status.appSocket],
      ['HTTP', http],
      ['DNS', dns],
    ]);
    out.note(...warnings.flatMap(({ detail, hint }) => [`warning: ${detail}`, `  ${hint}`]));
  });
}

export const status: Define = (program, session) => {
  subcommand(program, 'status', {
    summary: 'Show the running node',
    details: 'Exits 4 when none is running.',
    examples: ['leyline status', "leyline status --json | jq -r '.multiaddrs[0]'"],
  }).action(async () =>
    printStatus(session.out, await session.out.during('Waiting for the node', call(session.target, 'status', {}))),
  );
};
