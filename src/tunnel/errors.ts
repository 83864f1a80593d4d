import { LeylineError, type ErrorCode } from '../util/errors.js';

/** Why a call was refused or cut. Only the reason travels, so an error never tells a caller what is exposed. */
const REASONS = {
  'not-allowed': ['refused', 'not allowed: the provider does not let this key call it'],
  'not-exposed': ['refused', 'not exposed: the provider takes no connections for it'],
  unavailable: ['refused', 'it is drained, or failing its check'],
  busy: ['refused', 'the provider is at its limit of connections or commands'],
  'backend-down': ['refused', "the backend is down: the provider's node cannot reach or start it"],
  'no-route': ['refused', "no route to the provider's node"],
  untrusted: ['refused', 'the provider is no longer trusted'],
  'command-failed': ['failed', "the provider's command failed"],
  stopping: ['failed', 'the connection was cut, because a node is stopping'],
  lost: ['failed', 'the connection was cut, because contact with the node was lost'],
  broken: ['failed', 'the connection was reset at the other end'],
  closed: ['failed', 'the connection was closed early at the other end'],
} satisfies Record<string, [ErrorCode, string]>;

export type Reason = keyof typeof REASONS;

export class CallError extends LeylineError {
  constructor(
    readonly reason: Reason,
    detail?: string,
  ) {
    const [code, message] = REASONS[reason];
    super(code, detail ? `${message} (${detail})` : message);
  }
}

/** Whatever is no reason of ours counts as `broken`. */
export function reasonFrom(text: unknown): Reason {
  return typeof text === 'string' && Object.hasOwn(REASONS, text) ? (text as Reason) : 'broken';
}

export function reasonOf(error: unknown): Reason {
  return reasonFrom((error as Partial<CallError> | undefined)?.reason);
}

/** How an error is put into a `reset` frame, and taken out of one. */
export interface ErrorCodec {
  encode(error: Error): string;
  decode(text: string): Error;
}

export const REASON_ONLY: ErrorCodec = { encode: reasonOf, decode: (text) => new CallError(reasonFrom(text)) };
