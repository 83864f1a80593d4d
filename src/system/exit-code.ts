import { constants } from 'node:os';

/** How a child ended, as a shell gives it. */
export function exitCodeOf(code: number | null, signal: NodeJS.Signals): number {
  return code ?? 128 + constants.signals[signal];
}
