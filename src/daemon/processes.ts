/** The processes that a node runs in: one that is detached from its command, and those that take its place. */
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { errorFrom } from '../client/socket.js';
import { exitCodeOf } from '../system/exit-code.js';
import { LeylineError, reportOf, type ErrorReport } from '../util/errors.js';

/** A `detached` child is on its own once it is ready. A `supervised` one runs under the process that was started first. */
export type ChildKind = 'detached' | 'supervised';

/** How a child's start went, or a start that it asked for. */
interface Outcome {
  error?: ErrorReport;
}

const RESTART = 'restart';
const PASSED_ON = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGUSR2'] as const;

export function tellParent(error?: unknown): Promise<unknown> {
  const outcome: Outcome = error ? { error: reportOf(error) } : {};
  return new Promise((resolve) => process.send!(outcome, resolve));
}

/** Runs this same command again, from the program as it is now installed. */
function startChild(argv: string[], kind: ChildKind): { child: ChildProcess; ready: Promise<void> } {
  const given = argv.filter((word) => !word.startsWith('--child='));
  const output = kind === 'detached' ? 'ignore' : 'inherit';
  const child = spawn(process.execPath, [...process.execArgv, process.argv[1]!, ...given, `--child=${kind}`], {
    detached: kind === 'detached',
    stdio: ['ignore', output, output, 'ipc'],
  });
  const hint = 'See leyline.log in its home, or run "leyline serve" without --detach.';
  const ready = new Promise<void>((resolve, reject) => {
    child.once('message', ({ error }: Outcome) => (error ? reject(errorFrom(error)) : resolve()));
    child.once('error', reject);
    child.once('disconnect', () => reject(new LeylineError('failed', 'the node ended while starting', hint)));
  });
  return { child, ready };
}

/** Resolves once the node is ready. */
export async function startDetached(argv: string[]): Promise<void> {
  const { child, ready } = startChild(argv, 'detached');
  await ready.finally(() => {
    if (child.connected) child.disconnect();
    child.unref();
  });
}

/** For a supervised node that has stopped: resolves once the one that takes its place is ready. */
export async function askForSuccessor(): Promise<void> {
  process.send!(RESTART);
  const [{ error }] = (await once(process, 'message')) as [Outcome];
  if (error) throw errorFrom(error);
}

/**
 * A node in the foreground belongs to a terminal or a service manager, which goes by its process. `process.execve` is
 * experimental, so after a restart that process stays, passes on signals, and ends as the latest node does.
 */
export class Supervisor {
  /** The latest node's exit code, or 0 if there was none. */
  ended = Promise.resolve(0);
  #child?: ChildProcess;
  #started: Promise<unknown> = Promise.resolve();

  constructor(private readonly argv: string[]) {}

  /** Resolves once the node is ready. */
  startSuccessor(): Promise<void> {
    if (!this.#child) for (const signal of PASSED_ON) process.on(signal, () => void this.#passOn(signal));
    const { child, ready } = startChild(this.argv, 'supervised');
    this.#child = child;
    this.#started = ready.catch(() => undefined);
    child.on('message', (message) => {
      if (message !== RESTART) return;
      const reply = (outcome: Outcome): boolean => child.send(outcome, () => undefined);
      this.startSuccessor().then(
        () => reply({}),
        (error: unknown) => reply({ error: reportOf(error) }),
      );
    });
    const exit = once(child, 'exit') as Promise<[number | null, NodeJS.Signals]>;
    this.ended = exit.then(
      ([code, signal]) => (child === this.#child ? exitCodeOf(code, signal) : this.ended),
      () => 1,
    );
    return ready;
  }

  async #passOn(signal: NodeJS.Signals): Promise<void> {
    // A process that is still loading would be ended by it.
    if (signal === 'SIGHUP') await this.#started;
    this.#child?.kill(signal);
  }
}
