/** Operations run by a command itself, when no node is running for its home. */
import { existsSync } from 'node:fs';
import { loadSettings, type SettingFlags } from '../home/config.js';
import { tryLock } from '../home/lock.js';
import { silent } from '../model/log.js';
import { read } from '../model/schema.js';
import { QuerySchema } from '../model/query.js';
import { DEFAULT_SETTINGS } from '../model/settings.js';
import { batches } from '../model/slices.js';
import { Node } from '../node/node.js';
import { gather, requirePeer } from '../node/short-lived.js';
import { changeLine } from '../node/watchers.js';
import { noNode, type Target } from './caller.js';
import { identityFromEnvironment } from './identity.js';
import { flagOf, type Need, type Operation } from './operation.js';
import { operations, type OperationName, type Reply } from './operations.js';
import { DiscoverSchema, discover } from './lookup-operations.js';

/** What `discover` and `watch` take for a short-lived node. */
export interface ShortLivedOptions {
  peers?: string[];
  mdns?: boolean;
  trust?: string[];
}

async function openNode({ paths, config, env }: Target, needs: Need, flags: SettingFlags = {}): Promise<Node> {
  const settings = await loadSettings({ home: paths.home, config, env, flags });
  return Node.open({
    paths,
    settings,
    log: silent,
    holdsLock: needs !== 'read',
    createsIdentity: needs === 'sign',
    identity: identityFromEnvironment(env),
  });
}

function received<Result extends { items?: Buffer[] }>(result: Result): object {
  return result.items ? { ...result, items: result.items.map(String) } : result;
}

/** Resolves to undefined if another process holds the home. */
export async function runOffline(
  target: Target,
  name: OperationName,
  args: { dryRun?: unknown },
  items: unknown[],
): Promise<object | undefined> {
  const operation = operations[name] as Operation<object, object>;
  const needs = args.dryRun ? 'read' : operation.needs;
  if (needs === 'node') throw noNode(target.paths);
  const run = await operation.prepare(args, items);
  // Taking the lock would create the home, so first see whether the operation would fail in an empty one.
  if (needs === 'write' && !existsSync(target.paths.home))
    await run({ node: await Node.open({ settings: DEFAULT_SETTINGS, log: silent, holdsLock: false }) });
  const unlock = needs === 'read' ? () => undefined : await tryLock(target.paths);
  if (!unlock) return undefined;
  let node: Node | undefined;
  try {
    node = await openNode(target, needs);
    return received(await run({ node }));
  } finally {
    await node?.close();
    unlock();
  }
}

/** A short-lived node never takes the lock, so any number can run beside each other and beside other commands. */
async function openShortLived(
  target: Target,
  { peers, mdns, trust = [] }: ShortLivedOptions,
): Promise<{ node: Node; sought: string[] }> {
  const node = await openNode(target, 'read', { peers, mdns });
  return { node, sought: await node.trustList.allowForThisRun(trust) };
}

/** @param known descriptors that the home's running node has, when this one runs beside it. */
export async function discoverOffline(
  target: Target,
  options: ShortLivedOptions,
  args: object,
  known: string[],
  signal: AbortSignal,
): Promise<Reply<'discover'>> {
  const started = performance.now();
  const checked = read(DiscoverSchema, args, flagOf);
  const { node, sought } = await openShortLived(target, options);
  try {
    const { wait, min = 1 } = checked;
    const query = node.resolve(checked.query);
    const notes = await gather(node, { query, sought, live: Boolean(wait), patience: wait });
    if (options.peers && !wait) requirePeer(node);
    for (const batch of batches(known, 256))
      await node.replica.intake.admit(batch.map((text) => JSON.parse(text) as unknown));
    const left = wait && Math.max(1, wait - (performance.now() - started));
    const result = await discover({ node, signal }, { ...checked, wait: left });
    if (options.peers && result.matched < min) requirePeer(node);
    const waitedItOut = wait && result.matched >= min;
    return received({ ...result, notes: [...(waitedItOut ? [] : notes), ...result.notes] }) as Reply<'discover'>;
  } finally {
    await node.close();
  }
}

/** Yields the lines of `GET /v1/watch`, some at a time. */
export async function* watchOffline(
  target: Target,
  options: ShortLivedOptions,
  given: object,
  onNote: (note: string) => void,
  signal: AbortSignal,
): AsyncGenerator<string[]> {
  const checked = read(QuerySchema, given, flagOf);
  const { node, sought } = await openShortLived(target, options);
  try {
    const query = node.resolve(checked);
    const notes = await gather(node, { query, sought, live: true });
    if (options.peers) requirePeer(node);
    notes.forEach(onNote);
    await node.peering?.caughtUp();
    for await (const changes of node.watchers.watch(query, signal))
      yield changes.map((change) => Buffer.concat(changeLine(change)).toString().trimEnd());
  } finally {
    await node.close();
  }
}
