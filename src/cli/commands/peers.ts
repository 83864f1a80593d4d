import type { PeerReport } from '../../diagnosis/peer-reports.js';
import { call } from '../../client/call.js';
import { SECOND } from '../../util/duration.js';
import { subcommand, type Define } from '../command.js';
import { when, who, withLabels } from '../output/describe.js';
import type { Output } from '../output/output.js';
import type { Column } from '../output/table.js';

const COLUMNS: Column[] = [
  { title: 'PEER', fit: 'cut' },
  { title: 'STATE', colour: (state) => (state === 'connected' ? 'green' : 'yellow') },
  { title: 'TRUSTED' },
  { title: 'RTT' },
  { title: 'ADDRESS', fit: 'cut' },
  { title: 'LAST ERROR', fit: 'wrap' },
];

function absence(out: Output, lastSeen: number | undefined): string {
  if (!lastSeen) return 'never seen';
  return out.isTerminal && Date.now() - lastSeen < SECOND ? 'just lost' : `seen ${when(out, lastSeen)}`;
}

function rowOf(out: Output, { publicKey, connected, roundTripMs, ...peer }: PeerReport): string[] {
  const [address = ''] = peer.multiaddrs;
  return [
    publicKey ? who(out, publicKey, peer.label) : '',
    connected ? 'connected' : absence(out, peer.lastSeen),
    peer.trusted ? 'yes' : (out.isTerminal && peer.distrust) || 'no',
    connected && roundTripMs !== undefined ? `${roundTripMs}ms` : '',
    out.isTerminal ? address.replace(/^\/(?:ip4|dns)\/([^/]+)\/tcp\/(\d+)$/, '$1:$2') : address,
    peer.lastError ?? '',
  ];
}

export const peers: Define = (program, session) => {
  subcommand(program, 'peers', {
    summary: 'List connected and remembered peers',
    examples: ['leyline peers', 'leyline peers --forget old-host'],
  })
    .option('--forget <key>', 'stop redialling a remembered peer')
    .action(async ({ forget }: { forget?: string }) => {
      const { out, target } = session;
      if (forget !== undefined) {
        const forgotten = await call(target, 'forget', { key: forget });
        return out.result(forgotten, () => out.lines(`forgot ${forgotten.publicKey}`));
      }
      const { peers: all } = await call(target, 'peers', {});
      const rows = all.map((peer) => rowOf(out, peer));
      const none = 'No peers. Add one with "leyline serve --peer ADDR" or "leyline join TOKEN".';
      const table = { columns: COLUMNS, rows };
      const labels = all.map(({ label }) => label);
      await out.result(all, () => out.table(out.isTerminal ? table : withLabels(table, labels), none));
    });
};
