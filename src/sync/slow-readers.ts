import type { SyncContext } from './context.js';
import type { Link } from './link.js';

/** In the units of an outbox's `weight`, which are 8 to 32 bytes each. */
const ROOM_FOR_EACH = 128 * 1024;
const ROOM_FOR_ALL_STRANGERS = 1024 * 1024;
/** Room for each provider's offer, notice and `done` besides its records. */
const ROOM_FOR_A_PROVIDER = 64;

/** The links to close because too much is waiting for them. Starting again from a digest is cheaper. */
export function slowReaders({ openLinks, registry }: SyncContext): Link[] {
  const waiting = openLinks.filter(({ outbox }) => outbox.weight > 0).sort((a, b) => a.outbox.weight - b.outbox.weight);
  if (waiting.reduce((sum, { outbox }) => sum + outbox.weight, 0) <= ROOM_FOR_EACH) return [];
  let held = registry.trust.current.length;
  for (const { size } of registry.holdings.values()) held += size + ROOM_FOR_A_PROVIDER;
  let strangersRoom = ROOM_FOR_ALL_STRANGERS + held;
  return waiting.filter(({ trusted, outbox }) => {
    if (!trusted) strangersRoom -= outbox.weight;
    return outbox.weight > ROOM_FOR_EACH + 3 * held || (!trusted && strangersRoom < 0);
  });
}
