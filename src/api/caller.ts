import type { HomePaths } from '../home/paths.js';
import { LeylineError, invalid } from '../model/errors.js';
import { callNode } from './client.js';
import type { ArgsOf, OperationName, Reply, Status } from './operations.js';

/** Which home a command works on, and what else decides its settings. */
export interface Target {
  paths: HomePaths;
  config?: string;
  env: NodeJS.ProcessEnv;
}

const TURN_WAIT_MS = 120_000;
/** Operations whose outcome depends on which key does them. */
const SIGNING: OperationName[] = ['register', 'invite', 'join', 'revoke', 'rotate'];

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Tries again, at random short intervals, for as long as another process holds the home. */
export async function inTurn<T>({ home }: HomePaths, attempt: () => Promise<T | undefined>): Promise<T> {
  const deadline = process.uptime() * 1000 + TURN_WAIT_MS;
  while (process.uptime() * 1000 < deadline) {
    const result = await attempt();
    if (result !== undefined) return result;
    await pause(10 + Math.random() * 40);
  }
  throw new LeylineError(
    'conflict',
    `another process has held ${home} for too long`,
    'A program that uses the library with this home must stop first.',
  );
}

export function noNode({ home }: HomePaths): LeylineError {
  return new LeylineError('no-node', `no node is running in ${home}`, 'Start one with: leyline serve --detach');
}

/** Whether a node is running under another key than the one that `LEYLINE_KEY` asks for. */
export async function runsAnotherKey({ paths, env }: Target): Promise<boolean> {
  if (!env.LEYLINE_KEY) return false;
  const { publicKey } = (await import('./identity.js')).identityFromEnvironment(env)!;
  const status = (await callNode(paths, 'status', {})) as Status | undefined;
  return status !== undefined && status.publicKey !== publicKey;
}

/** Runs an operation: over the socket if a node is running, and otherwise in this process. */
export async function call<N extends OperationName>(
  target: Target,
  name: N,
  args: ArgsOf<N>,
  items: unknown[] = [],
): Promise<Reply<N>> {
  if (SIGNING.includes(name) && (await runsAnotherKey(target)))
    throw invalid(
      'LEYLINE_KEY is not the key of the node that is running in this home',
      'Unset it, or give another --home.',
    );
  const attempt = async (): Promise<object | undefined> =>
    (await callNode(target.paths, name, args as object, items)) ??
    (await import('./offline.js')).runOffline(target, name, args as object, items);
  return (await inTurn(target.paths, attempt)) as Reply<N>;
}
