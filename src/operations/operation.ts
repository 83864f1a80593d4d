import type * as v from 'valibot';
import { FILTER_LIST } from '../model/filters.js';
import type { Node, Source } from '../node/node.js';
import type { RunningNode } from '../node/running-node.js';
import { fields, read } from '../util/schema.js';

/**
 * What an operation needs, and what it is then given to work on. With no node running, `read` opens only the home's
 * files, `write` takes its lock, `sign` also makes an identity if there is none, `lookup` starts a client, and `node`
 * fails. `stopped` is as `write`, and a running node is stopped for it and started again.
 */
interface Subjects {
  read: Node;
  write: Node;
  sign: Node;
  stopped: Node;
  lookup: Source;
  node: RunningNode;
}
export type Need = keyof Subjects;

/** Where the process that runs a node can be asked. */
export interface Endpoints {
  socket?: string;
  appSocket?: string;
  http?: string;
  dns?: string;
}

export interface Call {
  /** Fires when the caller has gone or the node is stopping. */
  signal?: AbortSignal;
  endpoints?: Endpoints;
  /** Set for a call on the app socket, which may change only what was registered there. */
  byApp?: boolean;
}

export interface Operation<N extends Need, Checked, Result, Args = Partial<Record<keyof Checked, unknown>>> {
  needs: N;
  /** Checks what a command line gave, before anything is opened or changed. */
  check(args: Args, items: unknown[]): Checked | Promise<Checked>;
  run(subject: Subjects[N], args: Checked, call: Call): Result | Promise<Result>;
}

/** An operation that is known only by its name. */
export type SomeOperation = Operation<Need, object, { items?: Buffer[] }, unknown>;

/** The arguments of an operation that takes none. */
export const Nothing = fields({});

const FLAGS: Record<string, string> = {
  ...Object.fromEntries(FILTER_LIST.map(([field, { option }]) => [field, `--${option}`])),
  peers: '--peer',
  'expose.tcp': '--expose',
  keys: 'KEY',
  key: 'KEY',
  service: 'NAME',
};

/** Arguments come from a command line, so a fault in one is named after its flag. */
export function flagOf(path: string): string {
  if (Object.hasOwn(FLAGS, path)) return FLAGS[path]!;
  const names = path.split('.').filter((field) => !/^(\d*|query|terms)$/.test(field));
  return names.map((field, index) => (index === 0 ? (FLAGS[field] ?? `--${field}`) : field)).join('-') || 'the command';
}

export function operation<N extends Need, Checked, Result>(
  needs: N,
  schema: v.GenericSchema<unknown, Checked>,
  run: Operation<N, Checked, Result>['run'],
): Operation<N, Checked, Result> {
  return { needs, check: (args) => read(schema, args, flagOf), run };
}
