import { setTimeout as sleep } from 'node:timers/promises';
import type { HomePaths } from '../home/paths.js';
import { LeylineError } from '../util/errors.js';

const TURN_WAIT_MS = 120_000;

/** Tries again, at random short intervals, for as long as another process holds the home. */
export async function inTurn<T>({ home }: HomePaths, attempt: () => Promise<T | undefined>): Promise<T> {
  const deadline = process.uptime() * 1000 + TURN_WAIT_MS;
  while (process.uptime() * 1000 < deadline) {
    const result = await attempt();
    if (result !== undefined) return result;
    await sleep(10 + Math.random() * 40);
  }
  throw new LeylineError(
    'conflict',
    `another process has held ${home} for too long`,
    'A program that uses the library with this home must stop first.',
  );
}
