import { parseGrpcTarget, type Check } from '../../../model/check.js';
import { endpointOf } from '../../../util/address.js';
import { formatDuration } from '../../../util/duration.js';
import { codeOf, messageOf } from '../../../util/errors.js';
import { isLookupQueued } from '../../../system/name-lookup.js';
import { probeCommand } from './command.js';
import { probeGrpc } from './grpc.js';
import { probeHttp } from './http.js';
import { inTurn } from './queue.js';
import { probeTcp } from './socket.js';

/** `no-result` is the node's own trouble, which says nothing about the service. */
export type CheckResult =
  | { outcome: 'passed' }
  | {
      outcome: 'failed' | 'timed-out' | 'no-result';
      detail: string;
      /** Set where the detail is not for strangers: it holds a command's output, an address or a path. */
      summary?: string;
    };

/** The node has run out of descriptors, memory or processes. */
const OWN_TROUBLE = ['EMFILE', 'ENFILE', 'ENOMEM', 'ENOBUFS', 'EAGAIN', 'EAI_MEMORY'];
const TIMEOUT_STEPS = 8;

function probe(check: Check, signal: AbortSignal): Promise<void> {
  if (check.http) return probeHttp(check, signal);
  if (check.grpc) return probeGrpc(check, signal);
  return check.tcp ? probeTcp(check, signal) : probeCommand(check, signal);
}

/** Counts a timeout in steps, so that a pause of the node, however long, uses up only one. Returns its cancellation. */
function afterRunningFor(ms: number, expire: () => void): () => void {
  let steps = 0;
  const timer = setInterval(() => ++steps === TIMEOUT_STEPS && expire(), Math.ceil(ms / TIMEOUT_STEPS));
  return () => clearInterval(timer);
}

function timeoutOf({ http, tcp, grpc, timeout }: Check): CheckResult {
  const host = (grpc ? parseGrpcTarget(grpc) : endpointOf(http ?? tcp))?.host;
  return host && isLookupQueued(host)
    ? { outcome: 'no-result', detail: `the lookup of ${host} is waiting behind others` }
    : { outcome: 'timed-out', detail: `timed out after ${formatDuration(timeout)}` };
}

async function attempt(check: Check, cancel?: AbortSignal): Promise<CheckResult> {
  if (cancel?.aborted) return { outcome: 'no-result', detail: 'cancelled' };
  const deadline = new AbortController();
  const abort = (): void => deadline.abort();
  const startedAt = performance.now();
  const stopTimer = afterRunningFor(check.timeout, abort);
  cancel?.addEventListener('abort', abort);
  try {
    await probe(check, deadline.signal);
    return { outcome: 'passed' };
  } catch (error) {
    if (deadline.signal.aborted) return timeoutOf(check);
    // A backend may hang up on a client that was paused for longer than the check is allowed.
    const wasPaused = !check.cmd && performance.now() - startedAt > 2 * check.timeout;
    const code = codeOf(error) ?? '';
    const isOwnTrouble = wasPaused || OWN_TROUBLE.includes(code);
    const summary = check.cmd ? 'its command failed' : code || undefined;
    return { outcome: isOwnTrouble ? 'no-result' : 'failed', detail: messageOf(error) || code, summary };
  } finally {
    stopTimer();
    cancel?.removeEventListener('abort', abort);
  }
}

/** @param isHanging whether it timed out the last time. */
export function runCheck(check: Check, cancel?: AbortSignal, isHanging = false): Promise<CheckResult> {
  return inTurn(check, isHanging, () => attempt(check, cancel));
}

/** Runs checks once, and resolves to why the first of them did not pass, if any did not. */
export async function firstFailure(checks: Check[] = []): Promise<string | undefined> {
  const results = await Promise.all(checks.map((check) => runCheck(check)));
  return results.find((result) => result.outcome !== 'passed')?.detail;
}
