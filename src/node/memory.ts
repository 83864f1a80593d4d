/** What a node has learned from others and must not forget: taken from the store at start, and written back as it changes. */
import type { Store, StoreChange } from '../home/store.js';
import { credentialId, subjectOf } from '../trust/credentials.js';
import type { Trust } from '../trust/trust.js';
import { LIMITS } from '../model/limits.js';
import { withoutPeerId } from '../util/address.js';
import { HOUR } from '../util/duration.js';
import { encodeRecord, ofNotice, type Presence, type Withdrawal } from '../model/records.js';
import { inSlices } from '../util/slices.js';
import type { Registry } from '../registry/registry.js';
import type { Contact } from '../sync/contact.js';
import type { Mesh } from '../sync/mesh.js';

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

function keepCredentials(store: Store, trust: Trust): void {
  trust.on('learn', (learned) => {
    for (const credential of learned) {
      const id = credentialId(credential);
      if (store.table('credentials').get(id) !== credential) store.note(['credentials', id, credential]);
      const isOfOwnAdmin =
        credential.kind !== 'succession' && credential.promotion && trust.fleets[0]!.counts(credential);
      if (isOfOwnAdmin) store.note(['heard', id, trust.now()]);
    }
  });
  trust.on('drop', (statements) => {
    for (const statement of statements) {
      const [id, key] = [credentialId(statement), subjectOf(statement)];
      store.note(['credentials', id]);
      if (store.table('heard').has(id)) store.note(['heard', id]);
      if (store.table('peers').has(key) && !trust.trusts(key)) store.note(['peers', key]);
    }
  });
  trust.on('forget', (successions) => {
    for (const each of successions) store.note(['credentials', credentialId(each)]);
  });
}

export function keepLearning(store: Store, registry: Registry): void {
  keepCredentials(store, registry.trust);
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

export interface KnownPeer {
  key: string;
  addresses: string[];
  lastSeen?: number;
}

/** The peers that were connected before, and the nodes known to be running. */
export function knownPeers(store: Store, registry: Registry): KnownPeer[] {
  const peers = new Map<string, KnownPeer>();
  for (const { key, presence } of registry.holdings.values())
    if (presence?.running && key !== registry.trust.self) peers.set(key, { key, addresses: presence.multiaddrs });
  for (const [key, { addresses, lastSeen }] of store.table('peers'))
    peers.set(key, { key, addresses: [...addresses, ...(peers.get(key)?.addresses ?? [])], lastSeen });
  return [...peers.values()];
}

export function recallPeers(store: Store, registry: Registry, mesh: Mesh): void {
  for (const { key, addresses, lastSeen } of knownPeers(store, registry)) {
    const contact = mesh.suggest(key, addresses);
    if (lastSeen) contact?.seen(lastSeen);
  }
}

/** What the store lacks of these peers. A peer's time is rewritten only now and then, to spare the disk. */
export function changesOfPeers(store: Store, peers: KnownPeer[]): StoreChange[] {
  const byKey = new Map(peers.map((peer) => [peer.key, peer]));
  return [...byKey.values()].flatMap(({ key, addresses: given, lastSeen = 0 }): StoreChange[] => {
    const old = store.table('peers').get(key);
    const addresses = given.map(withoutPeerId);
    const isKnown = old?.addresses.join() === addresses.join() && lastSeen - old.lastSeen <= HOUR / 4;
    return isKnown ? [] : [['peers', key, { addresses, lastSeen }]];
  });
}

/** Stores the peers most recently connected. */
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
  const peers = kept.map(({ key = '', addresses, lastSeen }) => ({ key, addresses, lastSeen }));
  for (const change of changesOfPeers(store, peers)) store.note(change);
}
