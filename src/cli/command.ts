import { InvalidArgumentError, type Command } from 'commander';
import type { Target } from '../client/target.js';
import { DURATION_FORMS, parseDuration } from '../util/duration.js';
import type { Output } from './output/output.js';
import { invalid } from '../util/errors.js';
import { quote } from '../util/text.js';

/** What a command is given to work with. */
export interface Session {
  readonly out: Output;
  readonly target: Target;
  /** The arguments as typed, after the program's name. */
  readonly argv: string[];
  exitCode: number;
}

/** Adds one top-level command to the tree. */
export type Define = (program: Command, session: Session) => void;

export interface Help {
  summary: string;
  /** Follows the summary in the command's own help. */
  details?: string;
  examples: string[];
}

const examples = new WeakMap<Command, string[]>();

export function examplesOf(command: Command): string[] {
  return examples.get(command) ?? [];
}

export function describe(command: Command, help: Help): Command {
  examples.set(command, help.examples);
  return command
    .summary(help.summary)
    .description([`${help.summary}.`, help.details].filter(Boolean).join(' '))
    .addHelpText('after', () => `\nExamples:\n${help.examples.map((line) => `  ${line}`).join('\n')}`);
}

export function subcommand(parent: Command, usage: string, help: Help): Command {
  return describe(parent.command(usage), help);
}

export function repeatable(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function milliseconds(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InvalidArgumentError(`Expected ${DURATION_FORMS}.`);
  return ms;
}

/** A command to run must come after `--`. Otherwise a second tag that lacks its `--tag` would be run as a program. */
export function commandAfterDashes({ argv }: Session, words: string[]): string[] {
  if (words.length === 0 && argv.at(-1) === '--') throw invalid('there is no command after "--"');
  if (words.length > 0 && (!argv.includes('--') || argv.length - argv.indexOf('--') - 1 !== words.length))
    throw invalid(`unexpected argument ${quote(words[0]!)}`, 'Put a command to run after "--".');
  return words;
}
