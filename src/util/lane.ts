/**
 * Runs a few jobs at a time, in order. Unlike in `p-limit`, a job whose signal fires leaves the queue at once, so that
 * clients who ask and hang up cannot make it grow.
 */
export class Lane {
  #running = 0;
  readonly #waiting = new Set<() => void>();

  constructor(private readonly width: number) {}

  async run<T>(job: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    if (this.#running < this.width) this.#running++;
    else await this.#turn(signal);
    try {
      return await job();
    } finally {
      const [begin] = this.#waiting;
      if (begin) begin();
      else this.#running--;
    }
  }

  #turn(signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#waiting.delete(begin);
        reject(signal!.reason as Error);
      };
      const begin = (): void => {
        this.#waiting.delete(begin);
        signal?.removeEventListener('abort', leave);
        resolve();
      };
      this.#waiting.add(begin);
      signal?.addEventListener('abort', leave);
    });
  }
}
