/** Talks to a running node, over its socket. Every command loads this, so it imports next to nothing. */
import { lstatSync } from 'node:fs';
import { request, type IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { socketTarget, type HomePaths } from '../home/paths.js';
import type { Status } from '../operations/node.js';
import { LeylineError, codeOf, messageOf, otherVersion, type ErrorReport } from '../util/errors.js';
import { throughRestart } from './restart-mark.js';

/** These mean that no node took the request, or that it went away without answering. */
const GONE = ['ENOENT', 'ENOTDIR', 'ECONNREFUSED', 'ECONNRESET', 'EPIPE'];
/** A working node gives a sign every second, so this much silence means that it is frozen. */
const SILENCE_MS = 10_000;

export interface Request {
  method: 'GET' | 'POST';
  path: string;
  body?: string;
  /** For a stream that may rightly be quiet for any time. */
  endless?: boolean;
  upgrade?: { protocol: string; onUpgrade(stream: Duplex): void };
}

export function isGone(error: unknown): boolean {
  return GONE.includes(codeOf(error) ?? '');
}

export function noNode({ home, appSocket }: HomePaths): LeylineError {
  if (appSocket) {
    const hint = 'Start its node with --app-socket, or unset LEYLINE_SOCKET.';
    return new LeylineError('no-node', `no node is listening on ${appSocket}`, hint);
  }
  return new LeylineError('no-node', `no node is running in ${home}`, 'Start one with: leyline serve --detach');
}

export function errorFrom({ code, message, hint }: ErrorReport): LeylineError {
  return new LeylineError(code, message, hint ?? undefined);
}

/** All of a body, or as much as came before the node went away. */
function textOf(body: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    let text = '';
    body.on('data', (chunk: string) => (text += chunk)).on('close', () => resolve(text));
    body.on('error', (error) => (isGone(error) ? resolve(text) : reject(error)));
  });
}

/** Whole lines only, read no faster than they are taken. */
export async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string[]> {
  let partial = '';
  for await (const chunk of chunks) {
    const lines = (partial + chunk).split('\n');
    partial = lines.pop()!;
    yield lines;
  }
}

function socketOf(paths: HomePaths): string | undefined {
  if (paths.appSocket) return paths.appSocket;
  const target = socketTarget(paths);
  if (!target || target === paths.socket) return target;
  // A link left by a crash points into the shared temporary directory, where anyone could since have put a socket.
  return lstatSync(target, { throwIfNoEntry: false })?.uid === lstatSync(paths.socket).uid ? target : undefined;
}

async function responseTo(
  paths: HomePaths,
  { method, path, body, endless, upgrade }: Request,
): Promise<IncomingMessage | undefined> {
  const socketPath = socketOf(paths);
  if (!socketPath) return undefined;
  return new Promise((resolve, reject) => {
    let response: IncomingMessage | undefined;
    const headers = upgrade && { connection: 'upgrade', upgrade: upgrade.protocol };
    // Not an agent, which would spend milliseconds finding out that the host is no IP address.
    const createConnection = (): Duplex => connect(socketPath);
    const outgoing = request({ method, path, headers, createConnection, timeout: endless ? 0 : SILENCE_MS });
    outgoing.on('response', (incoming) => {
      response = incoming.setEncoding('utf8');
      resolve(response);
    });
    outgoing.on('upgrade', (incoming, stream, head) => {
      stream.setTimeout(0).unshift(head);
      upgrade?.onUpgrade(stream.on('error', () => undefined));
      resolve(incoming);
    });
    outgoing.on('timeout', () => {
      const hint = 'Its process may be suspended.';
      (response ?? outgoing).destroy(new LeylineError('no-node', `the node at ${socketPath} does not answer`, hint));
    });
    outgoing.on('error', (error) => {
      const hint = "Run this as the user who runs the node, or use its app socket from a user in that socket's group.";
      if (isGone(error)) resolve(undefined);
      else if (error instanceof LeylineError) reject(error);
      else reject(new LeylineError('failed', `cannot reach the node: ${messageOf(error)}`, hint));
    });
    outgoing.end(body);
  });
}

async function sendOnce(paths: HomePaths, message: Request): Promise<IncomingMessage | undefined> {
  const response = await responseTo(paths, message);
  if (!response || response.statusCode! < 400) return response;
  const text = await textOf(response);
  const isStopping = response.headers['retry-after'] === '0' || !response.complete;
  if (isStopping) return undefined;
  throw errorFrom((JSON.parse(text) as { error: ErrorReport }).error);
}

/** Resolves to the body as a stream of text, or to undefined if no node is running. Rejects with the node's own error. */
export function send(paths: HomePaths, message: Request): Promise<IncomingMessage | undefined> {
  return throughRestart(paths, () => sendOnce(paths, message));
}

/** As `callNode`, but does not wait for a node that is restarting. The reply is the result, then a line for each item. */
export async function callOnce(
  paths: HomePaths,
  name: string,
  args: object,
  items: unknown[] = [],
): Promise<object | undefined> {
  const body = [args, ...items].map((value) => JSON.stringify(value)).join('\n');
  const response = await sendOnce(paths, { method: 'POST', path: `/v1/call/${name}`, body });
  const [head = '', ...lines] = (response ? await textOf(response) : '').trim().split('\n');
  if (!response?.complete) return undefined;
  const { result } = JSON.parse(head) as { result?: { items?: number } };
  if (!result) throw otherVersion();
  return result.items === undefined ? result : { ...result, items: lines };
}

/** Runs an operation on the running node, if there is one. */
export function callNode(paths: HomePaths, name: string, args: object, items?: unknown[]): Promise<object | undefined> {
  return throughRestart(paths, () => callOnce(paths, name, args, items));
}

/** Resolves to the process ID of the node, once that has ended, or to undefined if none was running. */
export async function stopNode(paths: HomePaths, keep?: number): Promise<number | undefined> {
  const response = await send(paths, {
    method: 'POST',
    path: keep === undefined ? '/v1/stop' : `/v1/stop?keep=${keep}`,
  });
  return response && Number(await textOf(response));
}

export async function statusIn(paths: HomePaths): Promise<Status | undefined> {
  return (await callNode(paths, 'status', {})) as Status | undefined;
}

/** Asks the running node, if there is one, to speak another protocol on a connection, and resolves to that connection. */
export async function upgrade(paths: HomePaths, path: string, protocol: string): Promise<Duplex | undefined> {
  if (paths.appSocket) {
    const hint = 'Unset LEYLINE_SOCKET, and call with a pass or a home of your own.';
    throw new LeylineError('refused', 'calling as the node is not allowed on its app socket', hint);
  }
  let upgraded: Duplex | undefined;
  const onUpgrade = (stream: Duplex): void => void (upgraded = stream);
  const response = await throughRestart(paths, () =>
    responseTo(paths, { method: 'GET', path, upgrade: { protocol, onUpgrade } }),
  );
  if (!response || upgraded) return upgraded;
  response.destroy();
  throw otherVersion();
}
