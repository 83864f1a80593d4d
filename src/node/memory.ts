/** What a node has learned from others and must not forget: taken from the store at start, and written back as it changes. */
import type { Store } from '../home/store.js';
import { credentialId } from '../trust/credentials.js';
import { LIMITS } from '../model/limits.js';
import { HOUR } from '../util/duration.js';
import { encodeRecord, ofNotice, type Presence, type Withdrawal } from '../model/records.js';
import { inSlices } from '../util/slices.js';
import type { Registry } from '../registry/registry.js';
import type { Contact, Mesh } from '../sync/mesh.js';

export async function recall(store: Store, registry: Registry): Promise<void> {
  const restore = (record: Presence | Withdrawal): unknown =>
    registry.store(ofNotice(record), encodeRecord(ofNotice(record))!.bytes);
  registry.clock.passBeyond((store.table('clock').get('latest') ?? 0) - 1);
  registry.trust.restore(store.table('credentials').values());
  await inSlices(store.table('presences').values(), restore);
  await inSlices(store.table('guards'), ([key, { version, until, withdrawal }]) => {
    const [provider = '', id = ''] = key.split('/');
    if (withdrawal) restore(JSON.parse(withdrawal) as Withdrawal);
    const holding = registry.holding(provider);
    registry.addTombstone(holding, id, version, until, holding.tombstones.get(id)?.entry);
  });
  registry.absences.keys.clear();
}

export function keepLearning(store: Store, registry: Registry): void {
  registry.trust.on('learn', (learned) => {
    for (const credential of learned) {
      const id = credentialId(credential);
      if (store.table('credentials').get(id) !== credential) store.note(['credentials', id, credential]);
    }
  });
  registry.on('presence', ({ key, presence }) => {
    store.note(['presences', key, presence]);
    if (key === registry.trust.self) store.note(['clock', 'latest', registry.clock.now()]);
  });
  registry.on('forgotten', ({ key }) => store.note(['presences', key]));
  registry.on('tombstone', ({ key }, id, tombstone) => {
    store.note([
      'guards',
      `${key}/${id}`,
      tombstone && {
        version: tombstone.version,
        until: tombstone.until,
        withdrawal: tombstone.entry?.bytes.toString(),
      },
    ]);
  });
}

/** Gives the mesh the peers that were connected before, most recent first, and the nodes known to be running. */
export function recallPeers(store: Store, registry: Registry, mesh: Mesh): void {
  for (const { key, presence } of registry.holdings.values())
    if (presence?.running) mesh.suggest(key, presence.multiaddrs);
  for (const [key, { addresses, lastSeen }] of store.table('peers')) {
    const contact = mesh.suggest(key, addresses);
    if (contact) contact.lastSeen = lastSeen;
  }
}

/** Stores the peers most recently connected. A peer's time is rewritten only now and then, to spare the disk. */
export function rememberPeers(store: Store, contacts: Contact[], isRetired: (key: string) => boolean): void {
  const kept = contacts
    .filter(
      ({ key, configured, lastSeen, addresses }) => !configured && lastSeen && addresses.length > 0 && !isRetired(key!),
    )
    .sort((a, b) => b.lastSeen! - a.lastSeen!)
    .slice(0, LIMITS.rememberedPeers);
  const stored = store.table('peers');
  const keys = new Set(kept.map(({ key }) => key));
  for (const key of stored.keys()) if (!keys.has(key)) store.note(['peers', key]);
  for (const { key = '', addresses, lastSeen = 0 } of kept) {
    const old = stored.get(key);
    if (old?.addresses.join() !== addresses.join() || lastSeen - old.lastSeen > HOUR / 4)
      store.note(['peers', key, { addresses, lastSeen }]);
  }
}
