import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { stat, statfs } from 'node:fs/promises';
import { createServer } from 'node:net';
import pLimit from 'p-limit';
import type { HomePaths } from '../home/paths.js';
import { LIMITS } from '../model/limits.js';
import { keyOfAddress } from '../model/multiaddr.js';
import { DEFAULT_SETTINGS } from '../model/settings.js';
import type { DialError } from '../net/dial.js';
import type { Network } from '../net/network.js';
import { endedWith, isRotatedElsewhere } from '../node/fleet/membership.js';
import type { Home } from '../node/home.js';
import type { Node } from '../node/node.js';
import { describeService } from '../node/services/plan.js';
import { hostPortOf, withoutPeerId } from '../util/address.js';
import { codeOf, messageOf } from '../util/errors.js';
import { peerReports, type PeerReport } from './peer-reports.js';
import { warnings } from './warnings.js';
import type { Observation, Verdict } from './wording/findings.js';
import { HINTS } from './wording/hints.js';

const MDNS_GROUP = { address: '224.0.0.251', port: 5353 };
const MOST_SERVICES_NAMED = 10;
const PARALLEL_VISITS = 16;

const verdictOf = (isOk: boolean, otherwise: Verdict = 'fail'): Verdict => (isOk ? 'ok' : otherwise);

async function checkModes(paths: HomePaths): Promise<Observation[]> {
  const expected: [what: string, path: string, forbidden: number, wanted: string][] = [
    ['home', paths.home, 0o077, '700'],
    ['identity', paths.identity, 0o077, '600'],
    ['trust file', paths.trust, 0o022, '644'],
    ['socket', paths.socket, 0o077, '600'],
  ];
  const observations: Observation[] = [];
  for (const [what, path, forbidden, wanted] of expected) {
    const found = await stat(path).catch(() => undefined);
    if (!found) continue;
    const { mode, uid } = found;
    // A directory that is lent through its group, as a container's volume is, cannot be made private from here.
    const isLent = path === paths.home && !(mode & 0o002) && ![uid, 0].includes(process.geteuid!());
    observations.push({
      kind: 'mode',
      verdict: verdictOf(!(mode & forbidden), isLent ? 'note' : 'fail'),
      what,
      path,
      mode: mode & 0o777,
      wanted,
    });
  }
  return observations;
}

async function checkDisk({ home }: HomePaths): Promise<Observation[]> {
  const disk = await statfs(home).catch(() => undefined);
  // Some file systems give no sizes at all.
  if (!disk?.blocks) return [];
  const free = process.geteuid!() === 0 ? disk.bfree : disk.bavail;
  return free === 0 ? [{ kind: 'disk-full', verdict: 'fail', path: home }] : [];
}

async function checkPort(address: string, ifTaken: Verdict): Promise<Observation> {
  const server = createServer().listen({ ...hostPortOf(address), ipv6Only: true });
  const failure = await once(server, 'listening').then(
    () => undefined,
    (error: unknown) => codeOf(error) ?? messageOf(error),
  );
  server.close();
  return { kind: 'port', verdict: verdictOf(!failure, ifTaken), address, failure };
}

async function checkPorts({ settings, registrar }: Home, listening: string[]): Promise<Observation[]> {
  if (listening.length > 0) return [{ kind: 'listening', verdict: 'ok', addresses: listening }];
  // A home that offers nothing and names no port, such as a pipeline's, can do without a node.
  const isDefault = settings.listen.join() === DEFAULT_SETTINGS.listen.join();
  const onlyAsks = registrar.byId.size === 0 && isDefault;
  // A node can do without the default's second address, since a host may have no IPv6.
  const needed = isDefault ? settings.listen.slice(0, 1) : settings.listen;
  return Promise.all(needed.map((address) => checkPort(address, onlyAsks ? 'note' : 'fail')));
}

/** Connecting a UDP socket looks up the route and sends nothing. */
async function checkMulticast(ifMissing: Verdict): Promise<Observation> {
  const socket = createSocket('udp4');
  const failure = await new Promise<unknown>((resolve) =>
    socket.connect(MDNS_GROUP.port, MDNS_GROUP.address, resolve as () => void),
  );
  socket.close();
  return { kind: 'multicast', verdict: verdictOf(!failure, ifMissing), failure: codeOf(failure) };
}

async function checkPeer(
  { trust, settings }: Home,
  network: Network,
  { publicKey, label, multiaddrs, connected }: PeerReport,
): Promise<Observation[]> {
  const given = settings.peers.find((address) => multiaddrs.includes(withoutPeerId(address)));
  const expected = given ? keyOfAddress(given) : (publicKey ?? undefined);
  const name = label ?? multiaddrs[0] ?? String(publicKey);
  try {
    const { key, trusted, clockOffset } = await (connected
      ? network.introduce(publicKey!)
      : network.dialler.visit(multiaddrs, expected));
    const distrust = trust.distrustOf(key);
    if (distrust === 'revoked' || distrust === 'blocked')
      return [{ kind: 'peer-shut-out', verdict: 'ok', name, distrust }];
    const ended = isRotatedElsewhere(trust) ? 'rotated' : endedWith(trust, key);
    const hint = HINTS[distrust ?? 'untrusted']({ key }, trust);
    return [
      { kind: 'peer-answers', verdict: 'ok', name },
      { kind: 'clock', verdict: verdictOf(Math.abs(clockOffset) < LIMITS.clockSkew / 2), name, offset: clockOffset },
      { kind: 'we-trust', verdict: verdictOf(!distrust), name, trusted: !distrust, hint },
      { kind: 'trusts-us', verdict: verdictOf(trusted), name, trusted, self: trust.self, ended },
    ];
  } catch (error) {
    if ((error as Error).name === 'UnsupportedProtocolError')
      return [{ kind: 'peer-discovery-only', verdict: 'ok', name }];
    const kind = given && (error as DialError).failure === 'wrong-key' ? 'peer-wrong-key' : 'peer-silent';
    return [{ kind, verdict: 'fail', name, reason: messageOf(error), key: publicKey }];
  }
}

async function checkPeers(node: Node, peers: PeerReport[]): Promise<Observation[]> {
  if (peers.length === 0) return [];
  const inTurn = pLimit(PARALLEL_VISITS);
  return node.withNetwork(async (network) =>
    (await Promise.all(peers.map((peer) => inTurn(() => checkPeer(node.home, network, peer))))).flat(),
  );
}

function checkServices({ registrar }: Home): Observation[] {
  const failing = [...registrar.byId.values()].filter((each) => registrar.stateOf(each) === 'failing');
  const named = failing.slice(0, MOST_SERVICES_NAMED).map(({ service, monitor }): Observation => ({
    kind: 'check-failing',
    verdict: 'fail',
    service: describeService(service),
    detail: monitor!.lastFailure!.detail,
  }));
  const count = failing.length - named.length;
  return count > 0 ? [...named, { kind: 'more-checks-failing', verdict: 'fail', count }] : named;
}

/** Checks all that can keep this node from seeing or being seen. */
export async function diagnose(node: Node): Promise<Observation[]> {
  const { home } = node;
  const peers = peerReports(home.registry, node.peers);
  // Peers first: one of them may bring news of a revocation.
  const ofPeers = await checkPeers(node, peers);
  return [
    ...(home.paths ? await checkModes(home.paths) : []),
    ...(home.paths ? await checkDisk(home.paths) : []),
    ...(await checkPorts(home, node.listening)),
    home.settings.mdns ? await checkMulticast(peers.length > 0 ? 'note' : 'fail') : { kind: 'mdns-off', verdict: 'ok' },
    ...warnings(home, node.peers),
    ...checkServices(home),
    ...ofPeers,
  ];
}
