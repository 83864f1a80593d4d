/**
 * Talks to a running node. Every command loads this, so it imports next to nothing: even `node:http` would add a
 * quarter to a lookup's time. It speaks HTTP/1.0, where a body is simply all that comes until the connection closes.
 */
import { lstatSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { socketTarget, type HomePaths } from '../home/paths.js';
import { LeylineError, codeOf, messageOf, type ErrorReport } from '../model/errors.js';

/** These mean that no node took the request, or that it went away without answering. */
const GONE = ['ENOENT', 'ENOTDIR', 'ECONNREFUSED', 'ECONNRESET', 'EPIPE'];
const STOPPING = 503;
/** A working node sends a blank line every second, so this much silence means that it is frozen. */
const SILENCE_MS = 10_000;
const END_OF_HEAD = '\r\n\r\n';

export interface Request {
  method: 'GET' | 'POST';
  path: string;
  body?: string;
  /** For a stream that may rightly be quiet for any time. */
  endless?: boolean;
}

export function isGone(error: unknown): boolean {
  return GONE.includes(codeOf(error) ?? '');
}

/** All of a body, or as much as came before the node went away. */
export function textOf(body: Socket): Promise<string> {
  return new Promise((resolve, reject) => {
    let text = '';
    body.on('data', (chunk: string) => (text += chunk)).on('close', () => resolve(text));
    body.on('error', (error) => (isGone(error) ? resolve(text) : reject(error))).resume();
  });
}

export function errorFrom({ code, message, hint }: ErrorReport): LeylineError {
  return new LeylineError(code, message, hint ?? undefined);
}

/** Resolves to the status, or to 0 if the connection closes first, and leaves the socket paused at the body. */
function readHead(socket: Socket): Promise<number> {
  return new Promise((resolve, reject) => {
    let text = '';
    socket.on('error', reject).on('end', () => resolve(0));
    socket.on('data', function onData(chunk: string) {
      const end = (text += chunk).indexOf(END_OF_HEAD);
      if (end < 0) return;
      socket
        .off('data', onData)
        .pause()
        .unshift(text.slice(end + END_OF_HEAD.length));
      resolve(Number(text.split(' ', 2)[1]));
    });
  });
}

/** Resolves to the body as a stream of text, or to undefined if no node is running. Rejects with the node's own error. */
export async function send(
  paths: HomePaths,
  { method, path, body = '', endless }: Request,
): Promise<Socket | undefined> {
  const target = socketTarget(paths);
  if (!target) return undefined;
  // A link left by a crash points into the shared temporary directory, where anyone could since have put a socket.
  if (target !== paths.socket && lstatSync(target, { throwIfNoEntry: false })?.uid !== lstatSync(paths.socket).uid)
    return undefined;

  const socket = connect(target).setEncoding('utf8');
  const frozen = (): Error =>
    new LeylineError('no-node', `the node at ${paths.socket} does not answer`, 'Its process may be suspended.');
  if (!endless) socket.setTimeout(SILENCE_MS, () => socket.destroy(frozen()));
  socket.write(`${method} ${path} HTTP/1.0\r\ncontent-length: ${Buffer.byteLength(body)}${END_OF_HEAD}${body}`);
  const status = await readHead(socket).catch((error: Error) => {
    if (isGone(error)) return 0;
    throw codeOf(error) === 'no-node'
      ? error
      : new LeylineError(
          'failed',
          `cannot reach the node: ${messageOf(error)}`,
          'Run this as the user who runs the node.',
        );
  });
  if (status > 0 && status < 400) return socket;
  if (status > 0 && status !== STOPPING)
    throw errorFrom((JSON.parse(await textOf(socket)) as { error: ErrorReport }).error);
  socket.destroy();
  return undefined;
}

/** Runs an operation on the running node, if there is one. The reply is its result, then a line for each of its items. */
export async function callNode(
  paths: HomePaths,
  name: string,
  args: object,
  items: unknown[] = [],
): Promise<object | undefined> {
  const body = [args, ...items].map((value) => JSON.stringify(value)).join('\n');
  const response = await send(paths, { method: 'POST', path: `/v1/call/${name}`, body });
  const [head, ...lines] = (response ? await textOf(response) : '').trimStart().split('\n').slice(0, -1);
  if (!head) return undefined;
  const { result, error } = JSON.parse(head) as {
    result: { items?: number };
    error?: ErrorReport & { retry: boolean };
  };
  if (error && !error.retry) throw errorFrom(error);
  // Fewer lines than promised mean that the node ended in mid-answer.
  if (error || lines.length < (result.items ?? 0)) return undefined;
  return result.items === undefined ? result : { ...result, items: lines };
}
