/** A command that is given after `--`: it has this process's streams, gets each of its signals once, and gives its exit code. */
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync } from 'node:fs';
import { exitCodeOf } from '../system/exit-code.js';
import { codeOf, messageOf } from '../util/errors.js';
import { quote } from '../util/text.js';
import type { Output } from './output/output.js';

const STOPPING: NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGQUIT'];
const PASSED_ON: NodeJS.Signals[] = [...STOPPING, 'SIGHUP', 'SIGUSR1', 'SIGUSR2'];

export interface CommandOptions {
  /** Added to this process's own. */
  env?: NodeJS.ProcessEnv;
  onStart?: () => void;
  /** Runs before the first signal to stop is passed on. A second one does not wait for it. */
  beforeStop?: () => Promise<void>;
}

function hasTerminal(): boolean {
  try {
    closeSync(openSync('/dev/tty', constants.O_RDONLY | constants.O_NONBLOCK));
    return true;
  } catch {
    return false;
  }
}

/**
 * A terminal signals a whole process group, and Node does not say who sent a signal. So an idle process stands in our
 * group: a signal that ended it too was sent to all.
 */
function watchGroup(): (signal: NodeJS.Signals) => Promise<boolean> {
  const start = (): { child: ChildProcess; end: Promise<unknown[]> } => {
    const child = spawn('/bin/sh', ['-c', 'ulimit -c 0; exec cat'], { stdio: ['pipe', 'ignore', 'ignore'] });
    return { child, end: once(child, 'exit').catch(() => []) };
  };
  let witness = start();
  return async (signal) => {
    const { child, end } = witness;
    witness = start();
    child.stdin?.destroy();
    const [, killer] = await end;
    return killer === signal;
  };
}

function signalGroup({ pid }: ChildProcess, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid!, signal);
  } catch {
    // It has ended.
  }
}

export async function runCommand(
  out: Output,
  [command = '', ...args]: string[],
  { env, onStart, beforeStop }: CommandOptions = {},
): Promise<number> {
  const wentToGroup = hasTerminal() ? watchGroup() : undefined;
  // Ctrl-C can be held back only from a command that is outside the terminal's group.
  const detached = Boolean(wentToGroup && beforeStop);
  let stops = 0;

  async function passOn(signal: NodeJS.Signals): Promise<void> {
    const isForGroup = await wentToGroup?.(signal);
    if (beforeStop && STOPPING.includes(signal) && ++stops === 1) {
      await beforeStop();
      if (stops > 1) return;
    }
    if (!isForGroup) child.kill(signal);
    else if (detached) signalGroup(child, signal);
  }

  // Listening first leaves no moment in which a signal would end this process and not the command.
  for (const signal of PASSED_ON) process.on(signal, () => void passOn(signal));
  const child = spawn(command, args, { stdio: 'inherit', detached, env: { ...process.env, ...env } });
  if (child.pid !== undefined) onStart?.();
  try {
    const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    return exitCodeOf(code, signal);
  } catch (error) {
    const isMissing = codeOf(error) === 'ENOENT';
    out.note(`error: cannot run ${quote(command)}: ${isMissing ? 'not found' : messageOf(error)}`);
    return isMissing ? 127 : 126;
  }
}
