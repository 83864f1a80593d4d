import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { askGroupToEnd, endGroup, startGroup } from '../../system/process-group.js';
import type { Reaper } from '../../system/reaper.js';
import { CallError } from '../../tunnel/errors.js';
import { SECOND } from '../../util/duration.js';
import { within } from '../../util/until.js';

/** How long a command has to end by itself, once it is asked to. */
const GRACE = SECOND;
const STDERR_KEPT = 4096;
const STDERR_TOLD = 200;
/** A stack trace would crowd out the message above it. */
const STACK_FRAME = /^[ \t]+at .*\n?/gm;
/** A daemon that the command left behind may keep its stderr open for ever. */
const STDERR_WAIT = 100;

type Done = (error?: Error | null) => void;

/**
 * A shell command as a stream, on its stdin and stdout. It ends if the command exits 0, and otherwise fails, in both
 * cases after all of the output. It closes only once the command, and all that it started, have been ended.
 */
export class Command extends Duplex {
  /** How it exited and the end of its stderr, if it failed. */
  failure?: string;
  readonly #exited: Promise<void>;
  /** A shell ends at its first signal, when what it started may still be cleaning up. */
  #grace?: Promise<void>;
  #stderr = '';
  #outcome?: 'succeeded' | 'failed';

  private constructor(
    private readonly child: ChildProcessWithoutNullStreams,
    reaper: Reaper,
  ) {
    super({ readableHighWaterMark: 1 });
    child.stderr.on('data', (chunk: Buffer) => (this.#stderr = (this.#stderr + chunk.toString()).slice(-STDERR_KEPT)));
    // A command need not read its input.
    child.stdin.on('error', () => undefined);
    child.stdout.on('data', (chunk: Buffer) => this.push(chunk) || child.stdout.pause());
    for (const stream of [child.stdout, child.stderr]) stream.on('error', (error) => this.destroy(error));
    this.#exited = new Promise<void>((resolve) => child.once('exit', () => resolve()))
      .then(() => this.#grace)
      .then(() => endGroup(child))
      .then(() => reaper.delete(child.pid!));
    void this.#awaitOutcome();
    this.once('end', () => this.destroy());
  }

  static async start(command: string, caller: string, reaper: Reaper): Promise<Command> {
    const child = startGroup(command, { env: { LEYLINE_CALLER: caller } }) as ChildProcessWithoutNullStreams;
    // With no process or descriptors to spare, the child reports why as an error.
    if (child.pid === undefined) await once(child, 'spawn');
    reaper.add(child.pid!);
    return new Command(child, reaper);
  }

  /** A stream has no event for its buffer running empty, which is when a failure is due. */
  override read(size?: number): unknown {
    const chunk: unknown = super.read(size);
    if (this.#outcome === 'failed') this.#finish();
    return chunk;
  }

  override _read(): void {
    this.child.stdout.resume();
  }

  override _write(chunk: Buffer, _: unknown, done: Done): void {
    this.child.stdin.write(chunk, () => done());
  }

  override _final(done: Done): void {
    this.child.stdin.end();
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    void this.#end().then(() => done(error));
  }

  async #awaitOutcome(): Promise<void> {
    const { child } = this;
    const [outputEnded, errorsEnded] = [child.stdout, child.stderr].map(
      (stream) => new Promise((resolve) => stream.once('end', resolve)),
    );
    await Promise.all([this.#exited, outputEnded]);
    if (child.exitCode !== 0) {
      await within(STDERR_WAIT, errorsEnded!);
      const said = this.#stderr.replace(STACK_FRAME, '').replace(/\s+/g, ' ').slice(-STDERR_TOLD).trim();
      this.failure = [child.signalCode ?? `exit ${child.exitCode}`, said].filter(Boolean).join(': ');
    }
    this.#outcome = child.exitCode === 0 ? 'succeeded' : 'failed';
    this.#finish();
  }

  #finish(): void {
    if (this.#outcome === 'succeeded') this.push(null);
    else if (this.readableLength === 0) this.destroy(new CallError('command-failed'));
  }

  /** Its input stays open until it has gone, so that it cannot take a cut connection for the end of its input. */
  async #end(): Promise<void> {
    const { child } = this;
    const isRunning = (): boolean => child.exitCode === null && child.signalCode === null;
    if (isRunning()) this.#grace = askGroupToEnd(child, GRACE);
    await this.#grace;
    if (isRunning()) await endGroup(child);
    await within(GRACE, this.#exited);
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
  }
}
