export type ErrorCode =
  | 'invalid-input'
  | 'damaged-file'
  | 'not-found'
  | 'conflict'
  | 'refused'
  | 'storage'
  | 'overflow'
  | 'not-met'
  | 'no-node'
  | 'no-peer'
  | 'not-current'
  | 'failed';

/** A failure that a person can act on: what went wrong and, in `hint`, what fixes it. */
export class LeylineError extends Error {
  override readonly name = 'LeylineError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly hint?: string,
  ) {
    super(message);
  }
}

/** The node cannot take the request because it is stopping. A command tries again, and finds the home free or a new node. */
export class StoppingError extends LeylineError {
  constructor() {
    super('no-node', 'the node is stopping');
  }
}

export function invalid(message: string, hint?: string): LeylineError {
  return new LeylineError('invalid-input', message, hint);
}

export function otherVersion(
  hint = 'Run "leyline restart". If that fails too, run "leyline stop" and start the node again.',
): LeylineError {
  return new LeylineError('not-found', 'the running node is of another version, and cannot do this', hint);
}

export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}

/** libp2p can reject with values that are not errors. */
export function messageOf(error: unknown): string {
  return (error as Error | undefined)?.message ?? String(error);
}

/** A system error's code and meaning, without the call and path that Node adds after a comma. */
export function systemCauseOf(error: unknown): string {
  return messageOf(error).split(',')[0]!;
}

export interface ErrorReport {
  code: ErrorCode;
  message: string;
  hint: string | null;
}

export function reportOf(error: unknown): ErrorReport {
  return error instanceof LeylineError
    ? { code: error.code, message: error.message, hint: error.hint ?? null }
    : { code: 'failed', message: messageOf(error), hint: null };
}
