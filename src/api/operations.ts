/** Everything that can be asked of a node. The CLI, HTTP and MCP all come through here, over the socket or in-process. */
import { fields, words } from '../model/schema.js';
import { LeylineError } from '../model/errors.js';
import { diagnose } from '../node/doctor.js';
import { peerCount, peerReports } from '../node/peer-reports.js';
import { warnings, type Warning } from '../node/warnings.js';
import { lookupOperations } from './lookup-operations.js';
import { Nothing, operation, type Context, type Operation } from './operation.js';
import { serviceOperations } from './service-operations.js';
import { trustOperations } from './trust-operations.js';

export interface Status {
  pid: number;
  publicKey: string;
  peerId: string;
  multiaddrs: string[];
  socket?: string;
  peers: number;
  services: { local: number; remote: number };
  /** Own services that are registered but not advertised now. */
  unadvertised: number;
  share: string;
  mdns: boolean;
  http?: string;
  dns?: string;
  warnings: Warning[];
}

export function statusOf({ node, daemon }: Context): Status {
  const { publicKey, peerId } = node.identity;
  return {
    pid: process.pid,
    publicKey,
    peerId,
    multiaddrs: node.peering?.network.addresses ?? [],
    socket: daemon?.socket,
    peers: peerCount(node),
    services: { ...node.registry.shown },
    unadvertised: Math.max(0, node.registrar.byId.size - node.registry.shown.local),
    share: node.settings.share,
    mdns: node.settings.mdns,
    ...daemon?.endpoints(),
    warnings: warnings(node).map(({ check, detail, hint }) => ({ check, detail, hint })),
  };
}

const ROUND_TRIP_WAIT = 200;

export const operations = {
  ...serviceOperations,
  ...lookupOperations,
  ...trustOperations,

  status: operation('node', Nothing, statusOf),

  /** The status, once every sync in flight is done. */
  settled: operation('node', Nothing, async (context) => {
    await context.node.peering?.caughtUp();
    return statusOf(context);
  }),

  peers: operation('read', Nothing, async ({ node }) => {
    await node.peering?.acknowledgements(ROUND_TRIP_WAIT);
    return { peers: peerReports(node) };
  }),

  forget: operation('write', fields({ key: words(128) }), async ({ node }, args) => {
    const key = node.trust.resolve(args.key, '--forget');
    const known = node.peering?.network.mesh.forget(key);
    if (!known && !node.store.table('peers').has(key))
      throw new LeylineError('not-found', `${key} is not a remembered peer`, 'List them with: leyline peers');
    await node.store.commit([['peers', key]]);
    return { publicKey: key };
  }),

  doctor: operation('read', Nothing, async ({ node }) => ({ findings: await diagnose(node) })),
};

export type OperationName = keyof typeof operations;
export type ArgsOf<N extends OperationName> =
  (typeof operations)[N] extends Operation<infer Args, unknown> ? Args : never;
type ResultOf<N extends OperationName> = (typeof operations)[N] extends Operation<never, infer Result> ? Result : never;

/** A result's `items` can be many, so they travel a line each and reach the caller as JSON texts, not parsed. */
export type Received<Result> = Result extends { items: Buffer[] }
  ? Omit<Result, 'items'> & { items: string[] }
  : Result;
export type Reply<N extends OperationName> = Received<ResultOf<N>>;
