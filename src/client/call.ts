import { invalid } from '../util/errors.js';
import { callNode, noNode, statusIn } from './socket.js';
import type { Target } from './target.js';
import { inTurn } from './turns.js';
import type { ArgsOf, OperationName, Reply } from '../operations/index.js';

/** Operations whose outcome depends on which key does them. */
const SIGNING: OperationName[] = [
  'register',
  'invite',
  'pass',
  'join',
  'leave',
  'revoke',
  'assign',
  'promote',
  'demote',
  'reserve',
  'release',
  'rotate',
];

const APP_SOCKET_WAIT_SECONDS = 2;

/** Whether a node is running under another key than the one that `LEYLINE_KEY` asks for. */
export async function runsAnotherKey({ paths, env }: Target): Promise<boolean> {
  if (!env.LEYLINE_KEY) return false;
  const { publicKey } = (await import('./identity.js')).identityFromEnvironment(env)!;
  const status = await statusIn(paths);
  return status !== undefined && status.publicKey !== publicKey;
}

export interface CallOptions {
  items?: unknown[];
  /** Ends an operation that runs in this process. */
  signal?: AbortSignal;
  /** For a lookup that is to run in this process even beside a running node. */
  skipNode?: boolean;
}

/** Runs an operation: over the socket if a node is running, and otherwise in this process. */
export async function call<N extends OperationName>(
  target: Target,
  name: N,
  args: ArgsOf<N>,
  { items = [], signal, skipNode }: CallOptions = {},
): Promise<Reply<N>> {
  if (SIGNING.includes(name) && (await runsAnotherKey(target)))
    throw invalid(
      'LEYLINE_KEY is not the key of the node that is running in this home',
      'Unset it, or give another --home.',
    );
  const giveUpAt = process.uptime() + APP_SOCKET_WAIT_SECONDS;
  const withoutNode = async (): Promise<object | undefined> => {
    if (skipNode || !target.paths.appSocket)
      return (await import('./offline.js')).runOffline(target, name, args, items, signal);
    // This user's own home is no stand-in for that node, which may only be restarting.
    if (process.uptime() > giveUpAt) throw noNode(target.paths);
    return undefined;
  };
  const attempt = async (): Promise<object | undefined> =>
    (skipNode ? undefined : await callNode(target.paths, name, args, items)) ?? withoutNode();
  return (await inTurn(target.paths, attempt)) as Reply<N>;
}
