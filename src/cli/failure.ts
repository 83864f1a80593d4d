import type { CommanderError } from 'commander';
import { codeOf, reportOf, type ErrorCode, type ErrorReport } from '../util/errors.js';
import { printableJson } from '../util/text.js';
import type { Output } from './output/output.js';

const EXIT_CODES: Partial<Record<ErrorCode, number>> = {
  'invalid-input': 2,
  'damaged-file': 2,
  'not-met': 3,
  'no-node': 4,
  'no-peer': 4,
  'not-current': 4,
};

function isUsageError(error: unknown): error is CommanderError {
  return String(codeOf(error)).startsWith('commander.');
}

function usageReport({ message, code }: CommanderError, command: string): ErrorReport {
  const text =
    code === 'commander.help'
      ? 'a command is needed'
      : message.replace(/^error: /, '').replace(/\n(?=\(Did you mean)/, ' ');
  return { code: 'invalid-input', message: text, hint: `See: ${command} --help` };
}

/** Prints a failure, and returns the exit code for it. */
export function reportFailure(out: Output, error: unknown, command: string, debug: boolean): number {
  if (isUsageError(error) && error.exitCode === 0) return 0;
  const report = isUsageError(error) ? usageReport(error, command) : reportOf(error);
  // A token typed in the wrong place would otherwise be quoted back.
  report.message = report.message.replace(/(leyline(-pass)?1)\.[\w-]+/g, '$1.…');
  if (out.json) out.writeError(`${printableJson(JSON.stringify({ error: report }))}\n`);
  else if (!isUsageError(error) || error.code !== 'commander.help')
    out.note(`error: ${report.message}`, ...(report.hint ? [`  ${report.hint}`] : []));
  if (debug) out.note(...((error as Error).stack ?? '').split('\n').filter((line) => line.startsWith('    at ')));
  return EXIT_CODES[report.code] ?? 1;
}
