import type * as v from 'valibot';
import { fields, read } from '../model/schema.js';
import type { Node } from '../node/node.js';

/** What an operation can ask of the process that serves it. */
export interface Serving {
  socket: string;
  endpoints(): { http?: string; dns?: string };
  /** Stops the node, lets `change` work on it offline, and starts it again. */
  restart<T>(change: (offline: Node) => Promise<T>): Promise<T>;
}

export interface Context {
  node: Node;
  /** Absent when a command runs the operation itself, with no node running. */
  daemon?: Serving;
  /** Fires when the caller has gone or the node is stopping. */
  signal?: AbortSignal;
}

/**
 * What an operation needs when no node is running. `read`: only the home's files. `write`: its lock.
 * `sign`: its lock and an identity, which is made if there is none. `node`: it cannot work.
 */
export type Need = 'read' | 'write' | 'sign' | 'node';

export interface Operation<Args, Result> {
  needs: Need;
  /** Checks the arguments, before anything is opened or changed, and gives back the work to do. */
  prepare(args: Args, items: unknown[]): Promise<(context: Context) => Result | Promise<Result>>;
}

/** The arguments of an operation that takes none. */
export const Nothing = fields({});

const FLAGS: Record<string, string> = {
  tags: '--tag',
  notTags: '--not-tag',
  metadata: '--meta',
  peers: '--peer',
  keys: 'KEY',
  key: 'KEY',
  service: 'NAME',
  check: '--check',
};

/** Arguments come from a command line, so a fault in one is named after its flag. */
export function flagOf(path: string): string {
  const names = path.split('.').filter((field) => !/^(\d*|query|terms)$/.test(field));
  return names.map((field, index) => (index === 0 ? (FLAGS[field] ?? `--${field}`) : field)).join('-') || 'the command';
}

export function operation<Checked, Result, Args = Partial<Record<keyof Checked, unknown>>>(
  needs: Need,
  schema: v.GenericSchema<unknown, Checked>,
  run: (context: Context, args: Checked) => Result | Promise<Result>,
): Operation<Args, Result> {
  return {
    needs,
    prepare: async (args) => {
      const checked = read(schema, args, flagOf);
      return (context) => run(context, checked);
    },
  };
}
