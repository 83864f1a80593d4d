import { setTimeout as sleep } from 'node:timers/promises';
import { call } from '../client/call.js';
import { Lease } from '../client/lease.js';
import { noNode, statusIn } from '../client/socket.js';
import { DAY, SECOND, formatDuration } from '../util/duration.js';
import { invalid } from '../util/errors.js';
import { within } from '../util/until.js';
import type { Session } from './command.js';
import { runCommand } from './wrapped-command.js';

/** A node that is frozen must not keep a command from stopping. */
const WITHDRAWAL_WAIT = 2 * SECOND;

/**
 * Advertises a service while a command runs, and resolves to the command's exit code.
 * @param stopDelay the time from withdrawing the service to passing on a signal to stop.
 */
export async function advertiseWhile(
  { out, target }: Session,
  service: object,
  command: string[],
  stopDelay?: number,
): Promise<number> {
  if (stopDelay && stopDelay > DAY) throw invalid(`--stop-delay must be at most ${formatDuration(DAY)}`);
  // It is registered again after each restart of the node, by when a name in --allow may mean another key.
  const { allow } = await call(target, 'register', { dryRun: true }, { items: [service] });
  if (!(await statusIn(target.paths))) throw noNode(target.paths);

  let lease: Lease | undefined;
  const onStart = (): void => void (lease = new Lease(target.paths, { ...service, allow }, (text) => out.note(text)));
  const withdrawAndWait = async (): Promise<void> => {
    await within(WITHDRAWAL_WAIT, lease!.end());
    out.note(`Withdrawn. The command is stopped in ${formatDuration(stopDelay!)}, or at the next signal.`);
    await sleep(stopDelay);
  };
  const beforeStop = stopDelay === undefined ? undefined : withdrawAndWait;
  return runCommand(out, command, { onStart, beforeStop }).finally(() => lease?.end());
}
