/** Operations run by a command itself, when no node is running for its home. */
import { existsSync } from 'node:fs';
import { noteText } from '../diagnosis/wording/notes.js';
import { tryLock } from '../home/lock.js';
import { QuerySchema } from '../model/query.js';
import { DEFAULT_SETTINGS } from '../model/settings.js';
import { Home, type Access } from '../node/home.js';
import { doubtOf } from '../node/lookup.js';
import { worksFor } from '../node/reach.js';
import type { Held } from '../registry/holding.js';
import { until } from '../util/until.js';
import { StoppedNode } from '../node/stopped-node.js';
import { withoutFalseEmpty } from '../node/watch.js';
import { operations, type OperationName } from '../operations/index.js';
import { flagOf, type SomeOperation } from '../operations/operation.js';
import { Watchers, changeLine } from '../registry/watchers.js';
import { codeOf } from '../util/errors.js';
import { silent } from '../util/log.js';
import { read } from '../util/schema.js';
import { openHome, startClient } from './open.js';
import { noNode } from './socket.js';
import type { Target } from './target.js';

type Result = Awaited<ReturnType<SomeOperation['run']>>;

/** @param known descriptors that the home's running node has, when the client runs beside it. */
async function runOnClient(
  target: Target,
  operation: SomeOperation,
  args: { wait?: number; min?: number },
  known: string[],
  signal?: AbortSignal,
): Promise<Result> {
  const client = await startClient(target, args.wait ? 'follow' : 'ask');
  try {
    await client.add(known);
    const result: Result & { matched?: number } = await operation.run(client, args, {
      signal: AbortSignal.any([client.ended, ...(signal ? [signal] : [])]),
    });
    const waitedItOut = args.wait && (result.matched ?? 0) >= (args.min ?? 1);
    if (!waitedItOut) client.requirePeer();
    return result;
  } catch (error) {
    if (codeOf(error) === 'not-current') client.requirePeer();
    throw error;
  } finally {
    await client.stop();
  }
}

/** Resolves to undefined if another process holds the home. */
async function runOnHome(
  target: Target,
  operation: SomeOperation,
  args: object,
  access: Access,
): Promise<Result | undefined> {
  // Taking the lock would create the home, so first see whether the operation would fail in an empty one.
  if (access === 'write' && !existsSync(target.paths.home)) {
    const empty = await Home.open({ settings: DEFAULT_SETTINGS, log: silent, access: 'read' });
    await operation.run(new StoppedNode(empty), args, {});
  }
  const unlock = access === 'read' ? () => undefined : await tryLock(target.paths);
  if (!unlock) return undefined;
  let home: Home | undefined;
  try {
    home = await openHome(target, access);
    return await operation.run(new StoppedNode(home), args, {});
  } finally {
    await home?.close();
    unlock();
  }
}

/** Resolves to undefined if another process holds the home. */
export async function runOffline(
  target: Target,
  name: OperationName,
  given: object,
  items: unknown[],
  signal?: AbortSignal,
): Promise<object | undefined> {
  const operation = operations[name] as SomeOperation;
  if (operation.needs === 'node') throw noNode(target.paths);
  const args: { dryRun?: boolean } = await operation.check(given, items);
  const needs = args.dryRun ? 'read' : operation.needs;
  const result = await (needs === 'lookup'
    ? runOnClient(target, operation, args as object, items as string[], signal)
    : runOnHome(target, operation, args, needs === 'stopped' ? 'write' : needs));
  return result?.items ? { ...result, items: result.items.map(String) } : result;
}

export interface WatchOptions {
  onNote: (note: string) => void;
  /** Leaves out services whose URL works only on another host. */
  usableOnly: boolean;
}

/** Yields the lines of `GET /v1/watch`, some at a time. */
export async function* watchOffline(
  target: Target,
  given: object,
  { onNote, usableOnly }: WatchOptions,
  stopping: AbortSignal,
): AsyncGenerator<string[]> {
  const checked = read(QuerySchema, given, flagOf);
  const client = await startClient(target, 'follow');
  const signal = AbortSignal.any([stopping, client.ended]);
  try {
    const query = client.home.withProviderKey(checked);
    const gaps = await client.refresh(query);
    client.requirePeer();
    for (const gap of gaps) onNote(noteText(gap));
    await client.peering.caughtUp();
    const accept = (held: Held): boolean => !usableOnly || worksFor(held, 'local');
    // An empty start would be taken for an answer, so it waits until there is one.
    const hasAnswer = (): boolean => client.isInformed || client.home.registry.find(query).some(accept);
    if (doubtOf(client, query, gaps)) await until(hasAnswer, client.peering, 'step', Infinity, signal);
    await client.peering.caughtUp();
    const batches = withoutFalseEmpty(client, new Watchers(client.home.registry), query, {
      signal,
      stopping: signal,
      accept,
      keepsLast: usableOnly,
    });
    for await (const changes of batches)
      yield changes.map((change) => Buffer.concat(changeLine(change)).toString().trimEnd());
    client.ended.throwIfAborted();
  } finally {
    await client.stop();
  }
}
