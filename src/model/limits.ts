import { DAY, MINUTE, SECOND } from '../util/duration.js';

const KiB = 1024;
const MiB = 1024 * KiB;

export const DEFAULT_PORT = 9876;
export const DEFAULT_TTL = 5 * MINUTE;
/** For how long peers keep the services of a node that restarts. */
export const RESTART_KEEP = 30 * SECOND;

/** Text lengths are in UTF-16 units. */
export const LIMITS = {
  name: 256,
  description: 4096,
  tags: 128,
  tag: 128,
  metadataEntries: 64,
  metadataKey: 128,
  metadataValue: 4096,
  label: 64,
  /** The original Leyline refuses a descriptor with more addresses than this. */
  addresses: 20,
  address: 512,
  descriptorBytes: 64 * KiB,
  minTtl: SECOND,
  /** Also how long a withdrawal can matter. Another implementation's longer TTL counts as this. */
  maxTtl: DAY,
  /** How far a provider's clock may be from this node's, either way. */
  clockSkew: MINUTE,
  /** How far ahead a withdrawal may be dated: it has to void what its provider signed while its clock was wrong. */
  withdrawalLead: DAY,

  providerServices: 100_000,
  providerBytes: 128 * MiB,
  /** Besides their bytes, what a provider's records may take once decoded and indexed. */
  providerMemory: 256 * MiB,
  /** A provider's services divided by their TTL in seconds: the signatures that every node must keep up with. */
  providerRenewals: 2000,
  /** Services of which a provider says why they are not advertised. */
  providerWithheld: 2000,
  /** Room to replace every service twice within one TTL. */
  providerWithdrawals: 200_000,
  serviceFileBytes: 128 * MiB,
  /** A document fetched from a URL is someone else's, so it gets less room than a local file. */
  fetchedBytes: 8 * MiB,

  frameBytes: 4 * MiB,
  strangerResultBytes: MiB,
  /** Frames that any stranger may send: one batch of records, plus the largest single record. */
  syncFrameBytes: 512 * KiB,
  requestFrameBytes: 128 * KiB,

  /** Keys in one line of succession. Bounds what a trusted key can make others store by rotating. */
  rotations: 64,
  /** Providers that one link may name: more for a peer that we trust or chose to dial. */
  offers: 20_000,
  strangerOffers: 1024,
  strangerConnections: 256,
  strangerStreams: 64,
  /** Sockets that have not finished the handshake, so could be anyone's. */
  pendingConnections: 256,
  rememberedPeers: 256,
  /** Kept for `--explain` and `trust pending`; the oldest give way. */
  refusals: 1000,
  keysSeen: 256,

  /** The history of events, on disk. */
  historyBytes: 8 * MiB,

  watchers: 1024,
  /** What is kept for all watchers together that they have yet to read. Past it, the slowest must start again. */
  watchBacklogBytes: 32 * MiB,
  /** How long one query may pass over the services, once its turn has come. */
  scanTime: 10 * SECOND,
  strangerScanTime: 2 * SECOND,
  /** What is kept for all HTTP clients together that they have yet to read. */
  unsentBytes: 32 * MiB,
} as const;

export function expiryOf({ advertisedAt, ttl }: { advertisedAt: number; ttl: number }): number {
  return advertisedAt + Math.min(ttl, LIMITS.maxTtl);
}
