import type { ServiceTest } from '../model/filters.js';
import { LIMITS } from '../model/limits.js';
import type { ServiceQuery } from '../model/types.js';
import { LeylineError } from '../util/errors.js';
import type { Absence } from './absences.js';
import { ChangeLog, type LoggedChange, type Reader } from './change-log.js';
import type { Held, Holding } from './holding.js';
import type { Registry } from './registry.js';
import { SHORT_SCAN, scan } from './scan.js';

export interface ServiceChange {
  type: 'added' | 'updated' | 'removed';
  descriptor: Buffer;
  at: number;
  reason?: Absence;
}

export type Change = ServiceChange | { type: 'synced' };

/** A watcher that stops reading is left holding one batch, so batches are small. */
const BATCH_BYTES = 32 * 1024;

export function changeLine(change: Change): Buffer[] {
  if (change.type === 'synced') return [Buffer.from('{"type":"synced"}\n')];
  const { type, descriptor, at, reason } = change;
  const rest = JSON.stringify({ reason, at }).slice(1);
  return [Buffer.from(`{"type":"${type}","service":`), descriptor, Buffer.from(`,${rest}\n`)];
}

/** What a change is to one watcher: an update can bring a service into its matches, or take one out. */
function seenBy(
  matches: (held: Held) => boolean,
  { before, after, at, reason }: LoggedChange,
): ServiceChange | undefined {
  const was = before && matches(before) ? before : undefined;
  if (after && matches(after)) return { type: was ? 'updated' : 'added', descriptor: after.bytes, at };
  return was && { type: 'removed', descriptor: was.bytes, at, reason: reason ?? 'updated' };
}

function requireWhole(reader: Reader): void {
  if (!reader.hasOverflowed) return;
  throw new LeylineError(
    'overflow',
    'the watcher fell too far behind, and changes were dropped',
    'Watch again to get the current state.',
  );
}

/** Hands each watcher the current matches and then every change, at the pace at which it reads. */
export class Watchers {
  /** How many are open. */
  size = 0;
  readonly #log = new ChangeLog();
  #closed = false;

  constructor(private readonly registry: Registry) {
    registry.on('change', (before, after, reason) => {
      if (this.size > 0 && !this.#closed) this.#log.append({ before, after, reason, at: registry.clock.source.wall() });
    });
  }

  /** Ends when the signal fires or the node stops. Throws `overflow` rather than skip a change. */
  async *watch(
    query: ServiceQuery,
    signal?: AbortSignal,
    accept: (held: Held) => boolean = () => true,
  ): AsyncGenerator<Change[]> {
    if (this.size >= LIMITS.watchers)
      throw new LeylineError('refused', `this node already has ${LIMITS.watchers} watchers`);
    const reader: Reader = { position: 0, first: [], hasOverflowed: false };
    const wake = (): void => reader.wake?.();
    this.size++;
    signal?.addEventListener('abort', wake);
    try {
      await this.#begin(reader, query, accept, signal);
      const at = this.registry.clock.source.wall();
      while (reader.first.length > 0) {
        const batch = this.#log.takeFirst(reader, BATCH_BYTES);
        yield batch.map(({ bytes }) => ({ type: 'added', descriptor: bytes, at }));
      }
      requireWhole(reader);
      yield [{ type: 'synced' }];
      while (!signal?.aborted) {
        requireWhole(reader);
        if (this.#log.hasMore(reader)) {
          const changes = await this.#nextChanges(reader, query, accept, signal);
          if (changes.length > 0) yield changes;
        } else if (this.#closed) return;
        else await new Promise<void>((resolve) => (reader.wake = resolve));
      }
    } catch (error) {
      if (!signal?.aborted) throw error;
    } finally {
      this.size--;
      this.#log.leave(reader);
      signal?.removeEventListener('abort', wake);
    }
  }

  /** Each watcher still gets what it is owed, but none of what follows from this node's own links closing. */
  close(): void {
    this.#closed = true;
    this.#log.wakeAll();
  }

  async #begin(
    reader: Reader,
    query: ServiceQuery,
    accept: (held: Held) => boolean,
    signal?: AbortSignal,
  ): Promise<void> {
    const { index, holdings } = this.registry;
    const provider = (): Holding | undefined => holdings.get(query.provider ?? '');
    // What is shown is read in the turn in which the reader joins the log, so that no change is missed or told twice.
    const candidates = (): Held[] => {
      this.#log.join(reader);
      return [...index.candidates(query, provider())].filter(({ shown }) => shown);
    };
    const size = index.countCandidates(query, provider());
    const pick = (held: Held, matches: ServiceTest): Held | undefined =>
      matches(held) && accept(held) ? held : undefined;
    this.#log.setFirst(reader, await scan({ query, size, candidates, pick, signal }));
  }

  #nextChanges(
    reader: Reader,
    query: ServiceQuery,
    accept: (held: Held) => boolean,
    signal?: AbortSignal,
  ): Promise<Change[]> {
    let bytes = 0;
    const candidates = (): Iterable<LoggedChange> => this.#log.read(reader, SHORT_SCAN, () => bytes < BATCH_BYTES);
    const pick = (logged: LoggedChange, matches: ServiceTest): Change | undefined => {
      const change = seenBy((held) => matches(held) && accept(held), logged);
      bytes += change?.descriptor.length ?? 0;
      return change;
    };
    return scan({ query, size: SHORT_SCAN, candidates, pick, signal });
  }
}
