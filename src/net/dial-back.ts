/**
 * In a large fleet, a provider behind NAT has links to few of its callers. One that cannot dial it signs a note, which
 * reaches the provider as any record does, and the provider dials the caller.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection } from '@libp2p/interface';
import { noteId } from '../model/records.js';
import type { Replica } from '../sync/replica.js';
import { SECOND } from '../util/duration.js';

const TOPIC = 'dial-back';
const WAIT = 3 * SECOND;
const POLL = 25;

export class DialBack {
  readonly #dialling = new Set<string>();

  constructor(
    private readonly replica: Replica,
    dial: (key: string) => Promise<Connection>,
  ) {
    const { registry } = replica;
    const { trust } = registry;
    const forThisNode = noteId(TOPIC, trust.self);
    registry.on('note', ({ key }, { id }) => {
      if (id !== forThisNode || replica.role !== 'serve' || !trust.trusts(key) || this.#dialling.has(key)) return;
      this.#dialling.add(key);
      // If it fails, the caller reports that there is no route. A connection that it does not use is closed as idle.
      void Promise.allSettled([dial(key), sleep(SECOND, undefined, { ref: false })]).then(() =>
        this.#dialling.delete(key),
      );
    });
  }

  /** Asks a provider to dial this node, and gives what `find` then finds. Undefined if nothing comes, or could. */
  async ask(key: string, find: () => Connection | undefined, signal: AbortSignal): Promise<Connection | undefined> {
    const { registry, publisher, role } = this.replica;
    const canHear = (): boolean => registry.holdings.get(key)?.reachable === true && !signal.aborted;
    if (role !== 'serve' || publisher.addresses.length === 0 || !canHear()) return undefined;
    const id = noteId(TOPIC, key);
    const ttl = 2 * WAIT;
    publisher.offer(id, { topic: TOPIC, body: {}, ttl, private: true });
    for (let waited = 0; waited < WAIT && canHear() && !find(); waited += POLL) await sleep(POLL);
    publisher.withdraw(id, ttl, 'unregistered');
    return find();
  }
}
