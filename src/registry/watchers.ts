import { LeylineError } from '../util/errors.js';
import { LIMITS } from '../model/limits.js';
import { matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import type { Absence } from './absences.js';
import type { Held } from './holding.js';
import type { Registry } from './registry.js';

export type Change =
  { type: 'added' | 'updated' | 'removed'; descriptor: Buffer; reason?: Absence } | { type: 'synced' };

const CHANGES_PER_BATCH = 128;

export function changeLine(change: Change): Buffer[] {
  if (change.type === 'synced') return [Buffer.from('{"type":"synced"}\n')];
  const reason = change.reason ? `,"reason":"${change.reason}"` : '';
  return [Buffer.from(`{"type":"${change.type}","service":`), change.descriptor, Buffer.from(`${reason}}\n`)];
}

interface Watcher {
  matches(held: Held): boolean;
  backlog: Change[];
  bytes: number;
  overflowed: boolean;
  wake?: () => void;
}

/** Hands each watcher the current matches and then every change, at the pace at which it reads. */
export class Watchers {
  readonly #watchers = new Set<Watcher>();
  #closed = false;

  constructor(private readonly registry: Registry) {
    registry.on('change', (before, after, reason) => {
      for (const watcher of this.#watchers) this.#tell(watcher, before, after, reason);
    });
  }

  get size(): number {
    return this.#watchers.size;
  }

  /** Ends when the signal fires or the node stops. Throws `overflow` rather than skip a change. */
  async *watch(
    query: ServiceQuery,
    signal?: AbortSignal,
    accept: (held: Held) => boolean = () => true,
  ): AsyncGenerator<Change[]> {
    if (this.#watchers.size >= LIMITS.watchers)
      throw new LeylineError('refused', `this node already has ${LIMITS.watchers} watchers`);
    const matches = matcher(query);
    const watcher: Watcher = {
      matches: (held) => matches(held) && accept(held),
      backlog: [],
      bytes: 0,
      overflowed: false,
    };
    const wake = (): void => watcher.wake?.();
    const first = this.registry.search({ ...query, limit: undefined }, (held) => held.shown && accept(held));
    this.#watchers.add(watcher);
    signal?.addEventListener('abort', wake);
    try {
      for (let start = 0; start < first.length; start += CHANGES_PER_BATCH) {
        yield first.slice(start, start + CHANGES_PER_BATCH).map(({ bytes }) => ({ type: 'added', descriptor: bytes }));
      }
      first.length = 0;
      yield [{ type: 'synced' }];
      while (!signal?.aborted) {
        if (watcher.overflowed)
          throw new LeylineError(
            'overflow',
            'the watcher fell too far behind, and changes were dropped',
            'Watch again to get the current state.',
          );
        const changes = watcher.backlog.splice(0, CHANGES_PER_BATCH);
        for (const change of changes) if ('descriptor' in change) watcher.bytes -= change.descriptor.length;
        if (changes.length > 0) yield changes;
        else if (this.#closed) return;
        else await new Promise<void>((resolve) => (watcher.wake = resolve));
      }
    } finally {
      this.#watchers.delete(watcher);
      signal?.removeEventListener('abort', wake);
    }
  }

  /** Each watcher still gets what it is owed, but none of what follows from this node's own links closing. */
  close(): void {
    this.#closed = true;
    for (const watcher of this.#watchers) watcher.wake?.();
  }

  #tell(watcher: Watcher, before: Held | undefined, after: Held | undefined, reason: Absence = 'updated'): void {
    const was = before && watcher.matches(before) ? before : undefined;
    const is = after && watcher.matches(after) ? after : undefined;
    const descriptor = (is ?? was)?.bytes;
    if (!descriptor || watcher.overflowed || this.#closed) return;
    watcher.backlog.push(
      is ? { type: was ? 'updated' : 'added', descriptor } : { type: 'removed', descriptor, reason },
    );
    watcher.bytes += descriptor.length;
    if (watcher.bytes > LIMITS.watchBacklogBytes) Object.assign(watcher, { overflowed: true, backlog: [] });
    watcher.wake?.();
  }
}
