/** What an HTTP route is given. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { StoppingError } from '../util/errors.js';
import type { Held } from '../registry/holding.js';
import type { Backend } from '../operations/backend.js';

export interface Exchange {
  backend: Backend;
  request: IncomingMessage;
  response: ServerResponse;
  search: string;
  /** The rest of the path, for a route that ends in `*`. */
  last: string;
  /** Set on the app socket. */
  byApp?: boolean;
  /** Leaves out what this client may not read. */
  accept?: (service: Pick<Held, 'holding'>) => boolean;
}

export type RouteTable = Record<string, (exchange: Exchange) => Promise<void> | void>;

/** Fires when the client hangs up or, if given, when `also` does. */
export function untilGone(response: ServerResponse, also?: AbortSignal): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => controller.abort(new StoppingError());
  also?.addEventListener('abort', abort);
  response.on('close', () => {
    also?.removeEventListener('abort', abort);
    if (!response.writableFinished) abort();
  });
  if (response.destroyed) abort();
  return controller.signal;
}

const closings = new WeakMap<Socket, AbortSignal>();

/** Fires when a connection closes. Its requests share one signal, since making one costs as much as a lookup does. */
export function untilClosed(socket: Socket): AbortSignal {
  const known = closings.get(socket);
  if (known) return known;
  const controller = new AbortController();
  if (socket.destroyed) controller.abort();
  else socket.once('close', () => controller.abort());
  closings.set(socket, controller.signal);
  return controller.signal;
}
