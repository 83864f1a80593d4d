/**
 * Between a node's two processes nothing answers on its socket. A file marks that time, so that a command waits for the
 * new process and does not take the home for one with no node.
 */
import { closeSync, constants, openSync, rmSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HomePaths } from '../home/paths.js';

/** An older mark is that of a node that did not come back. */
const LONGEST_GAP_MS = 10_000;
const POLL_MS = 25;
/** Root may run a node in a user's home, so a link is not followed. */
const MARK_FLAGS = constants.O_WRONLY | constants.O_CREAT | constants.O_TRUNC | constants.O_NOFOLLOW;

/** A node must restart even on a full disk, so a failure costs only the wait. */
export function markRestart({ restartMark }: HomePaths, isUnderWay: boolean): void {
  try {
    if (isUnderWay) closeSync(openSync(restartMark, MARK_FLAGS, 0o600));
    else rmSync(restartMark, { force: true });
  } catch {
    // Commands then find no node for a moment.
  }
}

function isRestarting({ restartMark, appSocket }: HomePaths): boolean {
  try {
    const mark = appSocket ? undefined : statSync(restartMark, { throwIfNoEntry: false });
    return mark !== undefined && Math.abs(Date.now() - mark.mtimeMs) < LONGEST_GAP_MS;
  } catch {
    return false;
  }
}

/** @param ask resolves to undefined if no node answers. It is asked again while one is on its way. */
export async function throughRestart<T>(paths: HomePaths, ask: () => Promise<T | undefined>): Promise<T | undefined> {
  for (;;) {
    // The mark may come or go while it is being asked.
    const wasRestarting = isRestarting(paths);
    const answer = await ask();
    if (answer !== undefined || !(wasRestarting || isRestarting(paths))) return answer;
    await sleep(POLL_MS);
  }
}
