import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import pLimit from 'p-limit';
import { parseHostPort } from '../../util/address.js';
import { formatDuration } from '../../util/duration.js';
import { codeOf, messageOf } from '../../util/errors.js';
import type { Check } from '../../model/service.js';

const OUTPUT_KEPT = 200;
const FIRST_RETRY_MS = 250;
/** Checks running at once, so that thousands of services cannot use up the node's descriptors. */
const inTurn = pLimit(128);

async function probeHttp(url: string, signal: AbortSignal): Promise<void> {
  const { get } = /^https:/i.test(url) ? await import('node:https') : await import('node:http');
  const response = await new Promise<IncomingMessage>((resolve, reject) =>
    get(url, { signal, agent: false }, resolve).on('error', reject),
  );
  response.destroy();
  // A redirect is not followed, since it could lead anywhere; it shows that the service answers.
  if (response.statusCode! < 200 || response.statusCode! >= 400) throw new Error(`HTTP ${response.statusCode}`);
}

async function probeTcp(address: string, signal: AbortSignal): Promise<void> {
  const socket = connect(parseHostPort(address)!);
  await once(socket, 'connect', { signal }).finally(() => socket.destroy());
}

async function probeCommand(command: string, signal: AbortSignal): Promise<void> {
  // Its own process group, so that a timeout ends whatever the shell started. It has no need of the node's key.
  const child = spawn(command, {
    shell: true,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    env: { ...process.env, LEYLINE_KEY: undefined },
  });
  // With no descriptors to spare, the child has no streams and reports why as an error.
  if (!child.stdout) await once(child, 'spawn');
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk: Buffer) => (output = (output + chunk.toString()).slice(-OUTPUT_KEPT)));
  const endGroup = (): void => {
    try {
      if (child.pid) process.kill(-child.pid, 'SIGKILL');
    } catch (error) {
      if (codeOf(error) !== 'ESRCH') child.kill('SIGKILL');
    }
  };
  child.once('exit', endGroup);
  signal.addEventListener('abort', endGroup);
  const [status, killer] = (await once(child, 'close', { signal })) as [number | null, string | null];
  if (status !== 0) throw new Error([killer ?? `exit ${status}`, output.trim()].filter(Boolean).join(': '));
}

/** Resolves to why the check failed, or to undefined if it passed. */
export function runCheck({ http, tcp, cmd, timeout }: Check, cancel?: AbortSignal): Promise<string | undefined> {
  return inTurn(async () => {
    if (cancel?.aborted) return 'cancelled';
    const deadline = new AbortController();
    const abort = (): void => deadline.abort();
    const timer = setTimeout(abort, timeout);
    cancel?.addEventListener('abort', abort);
    try {
      await (http
        ? probeHttp(http, deadline.signal)
        : tcp
          ? probeTcp(tcp, deadline.signal)
          : probeCommand(cmd!, deadline.signal));
      return undefined;
    } catch (error) {
      return deadline.signal.aborted ? `timed out after ${formatDuration(timeout)}` : messageOf(error) || codeOf(error);
    } finally {
      clearTimeout(timer);
      cancel?.removeEventListener('abort', abort);
    }
  });
}

/** Runs a service's checks, each at its own interval, until stopped. */
export class Monitor {
  lastFailure?: { at: number; detail: string };
  /** Settles once every check has run once. */
  readonly firstRound: Promise<unknown>;
  readonly #results: (boolean | undefined)[];
  readonly #timers: NodeJS.Timeout[] = [];
  readonly #stopped = new AbortController();

  constructor(
    checks: Check[],
    private readonly onChange: () => void,
  ) {
    this.#results = checks.map(() => undefined);
    this.firstRound = Promise.all(checks.map((check, index) => this.#run(check, index)));
  }

  get state(): 'starting' | 'passing' | 'failing' {
    return this.#results.includes(false) ? 'failing' : this.#results.includes(undefined) ? 'starting' : 'passing';
  }

  stop(): void {
    this.#stopped.abort();
    this.#timers.forEach((timer) => clearTimeout(timer));
  }

  /** @param retry until a check has first passed, its service is probably starting, so it is tried again sooner. */
  async #run(check: Check, index: number, retry = FIRST_RETRY_MS): Promise<void> {
    const failure = await runCheck(check, this.#stopped.signal);
    if (this.#stopped.signal.aborted) return;
    const before = this.state;
    this.#results[index] = failure === undefined;
    if (failure !== undefined) this.lastFailure = { at: Date.now(), detail: failure };
    const pause = failure === undefined ? check.interval : Math.min(retry, check.interval);
    this.#timers[index] = setTimeout(() => void this.#run(check, index, 2 * pause), pause);
    if (this.state !== before) this.onChange();
  }
}
