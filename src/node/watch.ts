import { contentOf, keyOfService } from '../model/service-identity.js';
import type { ServiceDescriptor, ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import type { Change, ServiceChange, Watchers } from '../registry/watchers.js';
import { SECOND } from '../util/duration.js';
import { until } from '../util/until.js';
import type { Doubt } from './certainty.js';
import { doubtOf, knownGaps } from './lookup.js';
import type { Source } from './node.js';

/** How often a peer that does not sync is asked again, while its answer is in doubt. */
const ASK_EVERY = 10 * SECOND;

export interface WatchOptions {
  /** Ends the watch at once. */
  signal?: AbortSignal;
  /** Ends any wait for the node to know more. Changes that are owed are still told. */
  stopping: AbortSignal;
  accept?: (held: Held) => boolean;
  /** For a reader that feeds a proxy, and had better keep its last list than hear that a provider fell silent. */
  keepsLast?: boolean;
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
  { signal, stopping, accept, keepsLast }: WatchOptions,
): AsyncGenerator<Change[]> {
  const { peering } = source;
  const { registry } = source.home;
  const waitFor = (holds: () => boolean, limit = Infinity): Promise<boolean> =>
    until(holds, peering, 'step', limit, stopping);
  const heldBack = new HeldBack();

  async function hasMatch(): Promise<boolean> {
    try {
      return (await registry.findInSlices({ ...query, limit: 1 }, accept, stopping)).length > 0;
    } catch (error) {
      if (stopping.aborted) return false;
      throw error;
    }
  }

  /** Why the reader may not be left with nothing. */
  async function whyNotEmpty(isRemoval: boolean): Promise<Doubt | undefined> {
    if (source.certainty !== 'current') return source.certainty;
    const mustAsk = knownGaps(source).length > 0;
    const doubt = doubtOf(source, query, mustAsk ? await peering.refresh(query) : []);
    if (mustAsk && (await hasMatch())) return 'unanswered';
    // A provider that alone falls silent has most likely failed, and a watch is how users hear of that.
    return isRemoval && !keepsLast && doubt === 'provider-lost' ? undefined : doubt;
  }

  /** Passes on a listing and the changes after it. If it breaks off to hold some back, it returns why. */
  async function* follow(owesRemoval: boolean): AsyncGenerator<Change[], Doubt | undefined> {
    let shown = 0;
    for await (const changes of watchers.watch(query, signal, accept)) {
      const count = (type: Change['type']): number => changes.filter((change) => change.type === type).length;
      shown += count('added') - count('removed');
      const doubt = shown === 0 ? await whyNotEmpty(owesRemoval || count('removed') > 0) : undefined;
      if (doubt) {
        heldBack.keep(changes);
        return doubt;
      }
      const told = changes.flatMap((change) => heldBack.tell(change));
      if (told.length > 0) yield told;
    }
    return undefined;
  }

  /** A doubt about one provider or peer can last, and meanwhile others may come to offer a match. */
  async function outlast(doubt: Doubt): Promise<void> {
    const deadline = performance.now() + (knownGaps(source).length > 0 ? ASK_EVERY : Infinity);
    let searchedAt = -1;
    // A late renewal may turn out to be a provider that alone has fallen silent.
    const told: (Doubt | undefined)[] = doubt === 'late-renewal' ? [undefined, 'provider-lost'] : [undefined];
    const isOver = (): boolean => source.certainty === 'current' && told.includes(doubtOf(source, query));
    const isWorthSearching = (): boolean =>
      (source.certainty === 'current' || source.certainty === 'standby') && searchedAt !== registry.revision;
    while (!stopping.aborted && performance.now() < deadline) {
      const isWoken = await waitFor(() => isOver() || isWorthSearching(), deadline - performance.now());
      searchedAt = registry.revision;
      if (!isWoken || isOver() || (await hasMatch())) break;
    }
    // A clock that is set right ends the doubt before the services have come again.
    if (!stopping.aborted && doubt !== 'unanswered') await peering.settle();
  }

  await waitFor(() => source.certainty !== 'starting');
  for (let doubt: Doubt | undefined; !stopping.aborted;) {
    doubt = yield* follow(doubt === 'late-renewal');
    if (!doubt) return;
    await outlast(doubt);
  }
}
