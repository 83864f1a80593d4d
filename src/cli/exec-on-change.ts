import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { WatchState } from '../client/watch-state.js';
import { compareServices } from '../model/query.js';
import { SECOND, formatDuration } from '../util/duration.js';
import { messageOf } from '../util/errors.js';
import { printableJson } from '../util/text.js';
import type { Output } from './output/output.js';

/** Changes that come within this time of the first share one run. */
const GATHER_MS = 100;
const FIRST_RETRY = SECOND;
const LONGEST_RETRY = 30 * SECOND;

/** Runs a shell command with a watch's matches on its stdin: one run at a time, until one has succeeded with the latest. */
export class ExecOnChange {
  #isDue = true;
  #retryAfter = FIRST_RETRY;
  #isGathering = false;
  #retry?: NodeJS.Timeout;
  #child?: ChildProcess;

  constructor(
    private readonly command: string,
    private readonly state: WatchState,
    private readonly out: Output,
  ) {}

  /** To be called whenever the watch has heard something. */
  update(hasChanged: boolean): void {
    this.#isDue ||= hasChanged;
    if (!this.#isDue || this.#child || this.#isGathering) return;
    this.#isGathering = true;
    setTimeout(() => void this.#run(), GATHER_MS);
  }

  /** Passes SIGTERM on to a run that is under way. */
  stop(): void {
    this.#child?.kill();
  }

  async #run(): Promise<void> {
    this.#isGathering = false;
    // A stream that is still listing its first matches would give the command a part of them.
    if (!this.state.isWhole) return;
    clearTimeout(this.#retry);
    this.#isDue = false;
    const failure = await this.#spawn();
    this.#child = undefined;
    if (failure) {
      this.out.note(`The --exec command failed: ${failure}. Trying again in ${formatDuration(this.#retryAfter)}.`);
      this.#retry = setTimeout(() => this.update(true), this.#retryAfter);
    }
    this.#retryAfter = failure ? Math.min(2 * this.#retryAfter, LONGEST_RETRY) : FIRST_RETRY;
    this.update(false);
  }

  /** Resolves to why the command failed, if it did. */
  async #spawn(): Promise<string | undefined> {
    const services = [...this.state.services.values()].sort(compareServices);
    try {
      this.#child = spawn(this.command, { shell: true, stdio: ['pipe', 'inherit', 'inherit'] });
      // A command need not read its input.
      this.#child.stdin?.on('error', () => undefined).end(`${printableJson(JSON.stringify(services))}\n`);
      const [code, signal] = (await once(this.#child, 'exit')) as [number | null, string | null];
      return code === 0 ? undefined : (signal ?? `exit ${code}`);
    } catch (error) {
      return messageOf(error);
    }
  }
}
