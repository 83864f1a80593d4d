import { diagnose } from '../diagnosis/doctor.js';
import { connectedKeys, peerReports } from '../diagnosis/peer-reports.js';
import { warnings } from '../diagnosis/warnings.js';
import { findingFrom, type Finding } from '../diagnosis/wording/findings.js';
import type { Certainty } from '../node/certainty.js';
import type { RunningNode } from '../node/running-node.js';
import { LeylineError } from '../util/errors.js';
import { fields, words } from '../util/schema.js';
import { Nothing, operation, type Endpoints } from './operation.js';

const ROUND_TRIP_WAIT = 200;

export interface Status extends Endpoints {
  pid: number;
  publicKey: string;
  peerId: string;
  multiaddrs: string[];
  /** Whether its answers are current. */
  state: Certainty;
  version: string;
  peers: number;
  services: { local: number; remote: number };
  /** Own services that are registered but not advertised now. */
  unadvertised: number;
  share: string;
  mdns: boolean;
  warnings: Omit<Finding, 'ok'>[];
}

export function statusOf({ home, addresses, peers, certainty }: RunningNode, endpoints?: Endpoints): Status {
  const { identity, registry, registrar, settings } = home;
  return {
    pid: process.pid,
    publicKey: identity.publicKey,
    peerId: identity.peerId,
    multiaddrs: addresses,
    state: certainty,
    version: LEYLINE_VERSION,
    peers: connectedKeys(peers).length,
    services: { ...registry.shown },
    unadvertised: Math.max(0, registrar.byId.size - (certainty === 'standby' ? 0 : registry.shown.local)),
    share: home.share,
    mdns: settings.mdns,
    ...endpoints,
    warnings: [...warnings(home, peers)].map(findingFrom).map(({ ok: _, ...warning }) => warning),
  };
}

export const nodeOperations = {
  status: operation('node', Nothing, (node, _, { endpoints }) => statusOf(node, endpoints)),

  /** The status, once every sync in flight is done. */
  settled: operation('node', Nothing, async (node, _, { endpoints }) => {
    await node.startup.caughtUp;
    await node.peering.caughtUp();
    return statusOf(node, endpoints);
  }),

  peers: operation('read', Nothing, async (node) => {
    await node.acknowledgements(ROUND_TRIP_WAIT);
    return { peers: peerReports(node.home.registry, node.peers) };
  }),

  forget: operation('write', fields({ key: words(128) }), async (node, args) => {
    const { trust, store } = node.home;
    const key = trust.resolve(args.key, '--forget');
    if (!node.forget(key) && !store.table('peers').has(key))
      throw new LeylineError('not-found', `${key} is not a remembered peer`, 'List them with: leyline peers');
    await store.commit([['peers', key]]);
    return { publicKey: key };
  }),

  doctor: operation('read', Nothing, async (node) => ({ findings: (await diagnose(node)).map(findingFrom) })),
};
