/** Everything that can be asked of a node. The CLI, HTTP, MCP and the library all come through here. */
import { eventOperations } from './events.js';
import { fleetOperations } from './fleet.js';
import { lookupOperations } from './lookups.js';
import { nodeOperations } from './node.js';
import { serviceOperations } from './services.js';
import { trustOperations } from './trust.js';
import { callOperations } from './calls.js';

export const operations = {
  ...serviceOperations,
  ...lookupOperations,
  ...eventOperations,
  ...trustOperations,
  ...fleetOperations,
  ...callOperations,
  ...nodeOperations,
};

type Operations = typeof operations;
export type OperationName = keyof Operations;
export type ArgsOf<N extends OperationName> = Parameters<Operations[N]['check']>[0];
type ResultOf<N extends OperationName> = Awaited<ReturnType<Operations[N]['run']>>;

/** A result's `items` can be many, so they travel a line each and reach the caller as JSON texts, not parsed. */
type Received<Result> = Result extends { items: Buffer[] } ? Omit<Result, 'items'> & { items: string[] } : Result;
export type Reply<N extends OperationName> = Received<ResultOf<N>>;
