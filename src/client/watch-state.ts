import { contentOf, keyOfService } from '../model/service-identity.js';
import type { ServiceDescriptor, WatchEvent } from '../model/types.js';

/**
 * Joins a watch's streams into one. Each new stream starts with all the current matches; only how those differ from
 * what was already reported is passed on, so the reader sees one `synced` and misses nothing.
 */
export class WatchState {
  readonly services = new Map<string, ServiceDescriptor>();
  synced = false;
  /** False while a stream is listing its first matches. */
  isWhole = false;
  /** Reported before, and not yet seen in the new stream's first matches. */
  #unconfirmed = new Set<string>();

  beginStream(): void {
    this.isWhole = false;
    this.#unconfirmed = new Set(this.services.keys());
  }

  apply(event: WatchEvent | { type: 'overflow' }): WatchEvent[] {
    if (event.type === 'overflow') return [];
    if (event.type === 'synced') {
      const gone = [...this.#unconfirmed].flatMap((key) =>
        this.apply({ type: 'removed', service: this.services.get(key)!, at: Date.now(), reason: 'gone' }),
      );
      const isFirst = !this.synced;
      this.synced = this.isWhole = true;
      return isFirst ? [...gone, event] : gone;
    }
    const key = keyOfService(event.service);
    const known = this.services.get(key);
    this.#unconfirmed.delete(key);
    if (event.type === 'removed') return this.services.delete(key) ? [event] : [];
    this.services.set(key, event.service);
    if (known && contentOf(known) === contentOf(event.service)) return [];
    return [{ ...event, type: known ? 'updated' : 'added' }];
  }
}
