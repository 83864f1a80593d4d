import { contentOf, keyOfService } from '../model/service-identity.js';
import type { ServiceDescriptor, ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import type { Change, ServiceChange, Watchers } from '../registry/watchers.js';
import { until } from '../util/until.js';
import type { Source } from './node.js';

interface WatchOptions {
  /** Ends the watch at once. */
  signal?: AbortSignal;
  /** Ends any wait for the node to know more. Changes that are owed are still told. */
  stopping: AbortSignal;
  accept?: (held: Held) => boolean;
}

function identify({ descriptor }: ServiceChange): { key: string; content: string } {
  const service = JSON.parse(descriptor.toString()) as ServiceDescriptor;
  return { key: keyOfService(service), content: contentOf(service) };
}

/** Joins a new listing to what a reader was told before some changes were held back from it. */
class HeldBack {
  /** For each service that the reader still has, the change that ended it. */
  readonly #removals = new Map<string, ServiceChange>();
  #hasSynced = false;

  keep(changes: Change[]): void {
    const unheardOf = new Set<string>();
    for (const change of changes) {
      if (change.type === 'synced') continue;
      const { key } = identify(change);
      if (change.type === 'added' && !this.#removals.has(key)) unheardOf.add(key);
      if (change.type === 'removed' && !unheardOf.has(key)) this.#removals.set(key, change);
    }
  }

  /** What the reader is to be told of a change. Services that have not come back go only when the listing is whole. */
  tell(change: Change): Change[] {
    if (change.type === 'synced') {
      const told = [...this.#removals.values(), ...(this.#hasSynced ? [] : [change])];
      this.#removals.clear();
      this.#hasSynced = true;
      return told;
    }
    if (this.#removals.size === 0) return [change];
    const { key, content } = identify(change);
    const removal = this.#removals.get(key);
    if (!removal) return [change];
    this.#removals.delete(key);
    return identify(removal).content === content ? [] : [{ ...change, type: 'updated' }];
  }
}

/**
 * A watch that never says more than the node knows. It begins once the node has started. While the node is in doubt it
 * holds back changes that would leave its reader with nothing, and afterwards it tells only what is then different.
 */
export async function* withoutFalseEmpty(
  source: Source,
  watchers: Watchers,
  query: ServiceQuery,
  { signal, stopping, accept }: WatchOptions,
): AsyncGenerator<Change[]> {
  const waitFor = (holds: () => boolean): Promise<boolean> => until(holds, source.peering, 'step', Infinity, stopping);
  const heldBack = new HeldBack();

  /** Passes on a listing and the changes after it. Returns true if it broke off to hold some back. */
  async function* follow(): AsyncGenerator<Change[], boolean> {
    let shown = 0;
    for await (const changes of watchers.watch(query, signal, accept)) {
      const count = (type: Change['type']): number => changes.filter((change) => change.type === type).length;
      shown += count('added') - count('removed');
      if (shown === 0 && source.certainty !== 'current') {
        heldBack.keep(changes);
        return true;
      }
      const told = changes.flatMap((change) => heldBack.tell(change));
      if (told.length > 0) yield told;
    }
    return false;
  }

  await waitFor(() => source.certainty !== 'starting');
  while (!stopping.aborted && (yield* follow())) {
    // A clock that is set right ends the doubt before the services have come again.
    if (await waitFor(() => source.certainty === 'current')) await source.peering.settle();
  }
}
