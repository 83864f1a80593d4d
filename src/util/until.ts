import type { EventEmitter } from 'node:events';

const LONGEST_TIMER = 2 ** 31 - 1;

/** Resolves to true as soon as `holds` does, asking again on each event, or to false after `ms` or on the signal. */
export function until(
  holds: () => boolean,
  emitter: EventEmitter,
  event: string,
  ms: number,
  signal?: AbortSignal,
): Promise<boolean> {
  if (holds()) return Promise.resolve(true);
  return new Promise((resolve) => {
    const finish = (result: boolean): void => {
      clearTimeout(timer);
      emitter.off(event, check);
      signal?.removeEventListener('abort', giveUp);
      resolve(result);
    };
    const check = (): void => void (holds() && finish(true));
    const giveUp = (): void => finish(false);
    const timer = setTimeout(giveUp, signal?.aborted ? 0 : Math.min(Math.max(ms, 0), LONGEST_TIMER));
    emitter.on(event, check);
    signal?.addEventListener('abort', giveUp);
  });
}

/** Waits for work to finish, but no longer than `ms`. The work carries on. */
export async function within(ms: number, work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, ms)))]).finally(() =>
    clearTimeout(timer),
  );
}
