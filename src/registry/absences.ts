import { LIMITS } from '../model/limits.js';
import type { Withdrawal } from '../model/records.js';
import { DISTRUSTS } from '../trust/standing.js';

/** Why a record can be refused. */
export const REFUSALS = [
  ...DISTRUSTS,
  'malformed',
  'expired',
  'clock-skew',
  'bad-signature',
  'wrong-peer-id',
  'over-quota',
  'read-only',
] as const;
export type Refusal = (typeof REFUSALS)[number];

/** Why a service is not among a node's answers. */
export type Absence =
  | Refusal
  | Withdrawal['reason']
  | 'out-of-scope'
  | 'reserved'
  | 'unreachable'
  | 'stopped'
  | 'restarted'
  | 'updated'
  | 'duplicate-key';

export interface AbsentService {
  reason: Absence;
  providerPubkey: string;
  id: string;
  name: string;
  tags: readonly string[];
}

export interface SeenKey {
  publicKey: string;
  multiaddrs: string[];
  lastSeen: number;
}

/** A stranger can fill the list, so each entry is kept small. */
const MOST_TAGS = 32;

function putNewest<T>(map: Map<string, T>, key: string, value: T, most: number): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value!);
}

/** A bounded memory of what was refused or has gone, and of keys met but not trusted. */
export class Absences {
  readonly refusalCounts = new Map<Refusal, number>();
  readonly services = new Map<string, AbsentService>();
  readonly keys = new Map<string, SeenKey>();
  /** Cleared for good once `services` has been full, and so may have lost some. */
  isWhole = true;

  count(reason: Refusal): void {
    this.refusalCounts.set(reason, (this.refusalCounts.get(reason) ?? 0) + 1);
  }

  note(reason: Absence, { providerPubkey, id, name, tags }: Omit<AbsentService, 'reason'>): void {
    const absent = { reason, providerPubkey, id, name, tags: tags.slice(0, MOST_TAGS) };
    putNewest(this.services, providerPubkey + id, absent, LIMITS.refusals);
    this.isWhole &&= this.services.size < LIMITS.refusals;
  }

  clear(providerPubkey: string, id: string): void {
    if (this.services.size > 0) this.services.delete(providerPubkey + id);
  }

  sawKey(publicKey: string, now: number, addresses: string[] = []): void {
    const multiaddrs = addresses.length > 0 ? addresses : (this.keys.get(publicKey)?.multiaddrs ?? []);
    putNewest(this.keys, publicKey, { publicKey, multiaddrs, lastSeen: now }, LIMITS.keysSeen);
  }
}
