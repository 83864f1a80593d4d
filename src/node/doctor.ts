import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { stat } from 'node:fs/promises';
import { createServer } from 'node:net';
import pLimit from 'p-limit';
import type { HomePaths } from '../home/paths.js';
import { hostPortOf, withoutPeerId } from '../model/address.js';
import { formatDuration } from '../model/duration.js';
import { codeOf, messageOf } from '../model/errors.js';
import { LIMITS } from '../model/limits.js';
import { keyOfAddress } from '../model/multiaddr.js';
import { DEFAULT_SETTINGS } from '../model/settings.js';
import type { Network } from '../net/network.js';
import { HINTS, allowCommand } from './hints.js';
import { endedWith } from './membership.js';
import type { Node } from './node.js';
import { peerReports, type PeerReport } from './peer-reports.js';
import { warnings } from './warnings.js';

/** One that is ok and has a hint is worth knowing, but keeps nothing from working. */
export interface Finding {
  check: string;
  ok: boolean;
  detail: string;
  hint?: string;
}

const MDNS_GROUP = { address: '224.0.0.251', port: 5353 };
const PARALLEL_VISITS = 16;
const REJOIN = {
  revoked: 'This node was revoked. Join again under a new key.',
  expired: "This node's membership has ended. Join again, with a new token.",
};

const finding = (check: string, ok: boolean, detail: string, hint: string): Finding =>
  ok ? { check, ok, detail } : { check, ok, detail, hint };

async function checkModes(paths: HomePaths): Promise<Finding[]> {
  const expected: [check: string, path: string, forbidden: number, fix: string][] = [
    ['home mode', paths.home, 0o077, '700'],
    ['identity mode', paths.identity, 0o077, '600'],
    ['trust file mode', paths.trust, 0o022, '644'],
    ['socket mode', paths.socket, 0o077, '600'],
  ];
  const findings: Finding[] = [];
  for (const [check, path, forbidden, fix] of expected) {
    const mode = (await stat(path).catch(() => undefined))?.mode;
    if (mode !== undefined)
      findings.push(
        finding(check, (mode & forbidden) === 0, `${path} is ${(mode & 0o777).toString(8)}`, `chmod ${fix} ${path}`),
      );
  }
  return findings;
}

async function checkPort(address: string): Promise<Finding> {
  const server = createServer().listen(hostPortOf(address));
  const failure = await once(server, 'listening').then(
    () => undefined,
    (error: unknown) => codeOf(error) ?? messageOf(error),
  );
  server.close();
  const detail = failure === 'EADDRINUSE' ? 'is in use' : failure ? `cannot be used (${failure})` : 'is free';
  return finding('port', !failure, `${address} ${detail}`, 'Choose another with: leyline serve --listen HOST:PORT');
}

/** Connecting a UDP socket looks up the route and sends nothing. */
async function checkMulticast(): Promise<Finding> {
  const socket = createSocket('udp4');
  const failure = await new Promise<unknown>((resolve) =>
    socket.connect(MDNS_GROUP.port, MDNS_GROUP.address, resolve as () => void),
  );
  socket.close();
  const detail = failure ? `no route for mDNS (${codeOf(failure)})` : 'there is a route for mDNS';
  return finding(
    'multicast',
    !failure,
    detail,
    'Add one with "ip route add 224.0.0.0/4 dev INTERFACE", or use --peer and --no-mdns.',
  );
}

async function checkPeer(
  { trust, settings }: Node,
  network: Network,
  { publicKey, label, multiaddrs, connected }: PeerReport,
): Promise<Finding[]> {
  const given = settings.peers.find((address) => multiaddrs.includes(withoutPeerId(address)));
  const expected = given ? keyOfAddress(given) : (publicKey ?? undefined);
  const name = label ?? multiaddrs[0] ?? publicKey;
  try {
    const { key, trusted, clockOffset } = await (connected
      ? network.introduce(publicKey!)
      : network.visit(multiaddrs, expected));
    const distrust = trust.distrustOf(key);
    if (distrust === 'revoked' || distrust === 'blocked')
      return [{ check: 'peer', ok: true, detail: `${name} answers, and is refused: it is ${distrust}` }];
    const ended = endedWith(trust, key);
    const skew = `${name}'s clock is ${formatDuration(Math.abs(clockOffset))} ${clockOffset > 0 ? 'ahead' : 'behind'}`;
    return [
      { check: 'peer', ok: true, detail: `${name} answers` },
      finding(
        'clock',
        Math.abs(clockOffset) < LIMITS.clockSkew / 2,
        skew,
        'Set both clocks, with NTP for example. Past a minute, services are refused.',
      ),
      finding(
        'we trust peer',
        trust.trusts(key),
        `${name} is ${trust.trusts(key) ? '' : 'not '}trusted here`,
        HINTS[distrust ?? 'untrusted']({ key }, trust),
      ),
      finding(
        'peer trusts us',
        trusted,
        `${name} ${trusted ? 'trusts' : 'does not trust'} this node`,
        ended ? REJOIN[ended] : `There, run: ${allowCommand(trust.self)}`,
      ),
    ];
  } catch (error) {
    if ((error as Error).name === 'UnsupportedProtocolError')
      return [{ check: 'peer', ok: true, detail: `${name} answers, but speaks only the discovery protocol` }];
    const reason = messageOf(error);
    const hint =
      reason.startsWith('wrong key') && given
        ? 'If that node is the right one, correct the peer ID in its address.'
        : `Check that its node is running and that no firewall is between you. If it is gone for good: leyline peers --forget ${publicKey ?? 'KEY'}`;
    return [finding('peer', false, `${name}: ${reason}`, hint)];
  }
}

async function checkPeers(node: Node, peers: PeerReport[]): Promise<Finding[]> {
  if (peers.length === 0) return [];
  const { network } = node.peering ?? (await node.connect({ role: 'ask' }));
  const inTurn = pLimit(PARALLEL_VISITS);
  return (await Promise.all(peers.map((peer) => inTurn(() => checkPeer(node, network, peer))))).flat();
}

async function checkPorts({ settings, isServing, peering, registrar }: Node): Promise<Finding[]> {
  if (isServing)
    return [{ check: 'port', ok: true, detail: `listening on ${peering!.network.listening.join(', ') || 'nothing'}` }];
  // A home that offers nothing and names no port, such as a pipeline's, can do without a node.
  const onlyAsks = registrar.byId.size === 0 && settings.listen.join() === DEFAULT_SETTINGS.listen.join();
  return (await Promise.all(settings.listen.map(checkPort))).map((each) => ({ ...each, ok: each.ok || onlyAsks }));
}

/** Checks all that can keep this node from seeing or being seen. */
export async function diagnose(node: Node): Promise<Finding[]> {
  const { paths, settings } = node;
  const peers = peerReports(node);
  const multicast = settings.mdns
    ? await checkMulticast()
    : { check: 'multicast', ok: true, detail: 'mDNS is turned off' };
  // Peers first: one of them may bring news of a revocation.
  const ofPeers = await checkPeers(node, peers);
  return [
    ...(paths ? await checkModes(paths) : []),
    ...(await checkPorts(node)),
    { ...multicast, ok: multicast.ok || peers.length > 0 },
    ...warnings(node).map(({ check, mayBeMeant = false, ...told }) => ({ check, ok: mayBeMeant, ...told })),
    ...ofPeers,
  ];
}
