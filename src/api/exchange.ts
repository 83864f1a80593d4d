/** What an HTTP route is given. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { LeylineError } from '../model/errors.js';
import type { Node } from '../node/node.js';
import type { Held } from '../registry/holding.js';
import type { Serving } from './operation.js';

/** What the routes need of the process that serves them. */
export interface Backend extends Serving {
  /** The node, unless it is starting, restarting or stopping. */
  readonly ready?: Node;
  /** Waits while the node is starting, and throws `no-node` once it is stopping. */
  node(): Node | Promise<Node>;
  /** Whether it has been told to stop. Changes under way finish before `stopping` fires. */
  readonly isEnding: boolean;
  /** Fires when the present node begins to stop. */
  readonly stopping: AbortSignal;
  /** Keeps the node from stopping until the work is done. */
  hold<T>(work: (node: Node) => Promise<T>): Promise<T>;
  metrics(): Promise<{ type: string; text: string }>;
  stop(): Promise<void>;
}

export interface Exchange {
  backend: Backend;
  request: IncomingMessage;
  response: ServerResponse;
  search: string;
  /** The last part of the path, for a route that ends in `*`. */
  last: string;
  /** Leaves out what this client may not read. */
  accept?: (held: Held) => boolean;
}

export type RouteTable = Record<string, (exchange: Exchange) => Promise<void> | void>;

/** Fires when the client hangs up or, if given, when `also` does. */
export function untilGone(response: ServerResponse, also?: AbortSignal): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => controller.abort(new LeylineError('no-node', 'the node is stopping'));
  also?.addEventListener('abort', abort);
  response.on('close', () => {
    also?.removeEventListener('abort', abort);
    if (!response.writableFinished) abort();
  });
  if (response.destroyed) abort();
  return controller.signal;
}
