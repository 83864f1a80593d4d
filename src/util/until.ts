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

/** Waits for work, but no longer than `ms`, and resolves to whether it finished. The work carries on. */
export function within(ms: number, work: Promise<unknown>): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise<boolean>((resolve) => (timer = setTimeout(resolve, ms, false)));
  return Promise.race([work.then(() => true), timeUp]).finally(() => clearTimeout(timer));
}
