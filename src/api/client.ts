/** Talks to a running node. Every command loads this, so it imports next to nothing. */
import { lstatSync } from 'node:fs';
import { request, type IncomingMessage } from 'node:http';
import { socketTarget, type HomePaths } from '../home/paths.js';
import { LeylineError, codeOf, messageOf, type ErrorReport } from '../model/errors.js';

/** These mean that no node took the request, or that it went away without answering. */
const GONE = ['ENOENT', 'ENOTDIR', 'ECONNREFUSED', 'ECONNRESET', 'EPIPE'];
const STOPPING = 503;
/** A working node sends a blank line every second, so this much silence means that it is frozen. */
const SILENCE_MS = 10_000;

export interface Request {
  method: 'GET' | 'POST';
  path: string;
  body?: string;
  /** For a stream that may rightly be quiet for any time once it has begun. */
  endless?: boolean;
}

export function isGone(error: unknown): boolean {
  return GONE.includes(codeOf(error) ?? '');
}

export function textOf(response: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    response.on('data', (chunk: Buffer) => chunks.push(chunk));
    response.on('end', () => resolve(Buffer.concat(chunks).toString()));
    response.on('error', reject);
  });
}

export function errorFrom({ code, message, hint }: ErrorReport): LeylineError {
  return new LeylineError(code, message, hint ?? undefined);
}

/** Resolves to undefined if no node is running, and rejects with the node's own error. */
export async function send(
  paths: HomePaths,
  { method, path, body, endless }: Request,
): Promise<IncomingMessage | undefined> {
  const socketPath = socketTarget(paths);
  if (!socketPath) return undefined;
  // A link left by a crash points into the shared temporary directory, where anyone could since have put a socket.
  if (
    socketPath !== paths.socket &&
    lstatSync(socketPath, { throwIfNoEntry: false })?.uid !== lstatSync(paths.socket).uid
  )
    return undefined;
  let response: IncomingMessage | undefined;
  try {
    response = await new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = request({ socketPath, method, path, agent: false, timeout: SILENCE_MS }, resolve);
      outgoing.on('timeout', () =>
        (response ?? outgoing).destroy(
          new LeylineError('no-node', `the node at ${paths.socket} does not answer`, 'Its process may be suspended.'),
        ),
      );
      outgoing.on('error', reject).end(body);
    });
  } catch (error) {
    if (isGone(error)) return undefined;
    throw codeOf(error) === 'no-node'
      ? error
      : new LeylineError(
          'failed',
          `cannot reach the node: ${messageOf(error)}`,
          'Run this as the user who runs the node.',
        );
  }
  if (endless) response.socket.setTimeout(0);
  if (response.statusCode! < 400) return response;
  const { error } = JSON.parse(await textOf(response)) as { error: ErrorReport };
  if (response.statusCode === STOPPING) return undefined;
  throw errorFrom(error);
}

/** Runs an operation on the running node, if there is one. The reply is its result, then a line for each item. */
export async function callNode(
  paths: HomePaths,
  name: string,
  args: object,
  items: unknown[] = [],
): Promise<object | undefined> {
  const body = [args, ...items].map((value) => JSON.stringify(value)).join('\n');
  const response = await send(paths, { method: 'POST', path: `/v1/call/${name}`, body });
  const text =
    response && (await textOf(response).catch((error: Error) => (isGone(error) ? undefined : Promise.reject(error))));
  if (!text) return undefined;
  const [head, ...lines] = text.trim().split('\n');
  const { result, error } = JSON.parse(head!) as {
    result: { items?: unknown };
    error?: ErrorReport & { retry: boolean };
  };
  if (error?.retry) return undefined;
  if (error) throw errorFrom(error);
  return result.items ? { ...result, items: lines } : result;
}
