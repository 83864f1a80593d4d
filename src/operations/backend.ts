/** What the HTTP and DNS listeners are given, and have in common. */
import { LeylineError, messageOf } from '../util/errors.js';
import type { RunningNode } from '../node/running-node.js';
import type { StoppedNode } from '../node/stopped-node.js';
import type { Endpoints } from './operation.js';
import type { Held } from '../registry/holding.js';

/** What a listener needs of the process that serves them. */
export interface Backend {
  readonly endpoints: Endpoints;
  /** The node, unless it is starting, restarting or stopping. */
  readonly ready?: RunningNode;
  /** Waits while the node is starting, and throws `no-node` once it is stopping. */
  node(): Promise<RunningNode>;
  /** Fires when the present node begins to stop. */
  readonly stopping: AbortSignal;
  /** Keeps the node from stopping until the work is done. */
  hold<T>(work: (node: RunningNode) => Promise<T>): Promise<T>;
  /** Stops the node, lets `change` work on its home, and starts it again. */
  whileStopped<T>(change: (node: StoppedNode) => Promise<T>): Promise<T>;
  /** @param keep for how long peers are to go on showing the node's services. */
  stop(keep?: number): Promise<void>;
  /** Hands the home to the installed version. Once that has been tried the process has only to `stop`. */
  restart(): Promise<void>;
}

export interface Listener {
  address: string;
  close(): Promise<void>;
}

/** A client on another host has no key, so it is a stranger to a provider that shares nothing with strangers. */
export function filterFor(
  clientAddress: string | undefined,
): ((service: Pick<Held, 'holding'>) => boolean) | undefined {
  return /^(::1$|(::ffff:)?127\.)/.test(clientAddress ?? '') ? undefined : ({ holding }) => !holding.presence?.private;
}

export function cannotListen(flag: string, address: string, error: unknown): LeylineError {
  return new LeylineError(
    'failed',
    `cannot listen on ${address}: ${messageOf(error)}`,
    `Choose another address for ${flag}.`,
  );
}
