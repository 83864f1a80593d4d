import type { Change } from '../registry/watchers.js';
import { until } from '../util/until.js';
import type { Source } from './node.js';

/**
 * A watch that never says more than the node knows. It begins once the node has started, and while the node is in
 * doubt it holds back the changes that would leave its reader with nothing.
 */
export async function* withoutFalseEmpty(
  source: Source,
  batches: AsyncIterable<Change[]>,
  signal: AbortSignal,
): AsyncGenerator<Change[]> {
  const waitFor = (holds: () => boolean): Promise<boolean> => until(holds, source.peering, 'step', Infinity, signal);
  if (!(await waitFor(() => source.certainty !== 'starting'))) return;
  let shown = 0;
  for await (const changes of batches) {
    const count = (type: Change['type']): number => changes.filter((change) => change.type === type).length;
    shown += count('added') - count('removed');
    if (shown === 0 && !(await waitFor(() => source.certainty === 'current'))) return;
    yield changes;
  }
}
