import { setTimeout as sleep } from 'node:timers/promises';

/** Asks again until the check stops throwing and is not false. For state in another process that sends no event. */
export async function eventually(check, limit = 20_000, every = 25) {
  for (const deadline = performance.now() + limit; ; await sleep(every)) {
    try {
      const result = await check();
      if (result !== false) return result;
      throw new Error(`still false after ${limit} ms: ${check}`);
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
  }
}
