import { withoutPeerId } from '../util/address.js';
import { peerIdOf } from '../model/peer-id.js';
import type { Distrust } from '../trust/standing.js';
import type { Peers } from '../node/node.js';
import type { Registry } from '../registry/registry.js';

export interface PeerReport {
  /** Null for a configured address that has never answered. */
  peerId: string | null;
  publicKey: string | null;
  label?: string;
  connected: boolean;
  trusted: boolean;
  /** Why not, for a key that was shut out. */
  distrust?: Distrust;
  configured: boolean;
  multiaddrs: string[];
  protocol?: 'sync' | 'discovery';
  roundTripMs?: number;
  clockOffsetMs?: number;
  lastSeen?: number;
  lastError?: string;
}

export function connectedKeys({ links, discoveryKeys }: Peers): string[] {
  const linked = links.filter(({ isNode, state }) => isNode && state === 'live').map(({ key }) => key);
  return [...new Set([...linked, ...discoveryKeys])];
}

/** Connected peers first, then those that are configured or remembered. */
export function peerReports({ trust, absences }: Registry, peers: Peers): PeerReport[] {
  const { contacts, links } = peers;
  const connected = connectedKeys(peers);
  const reports = new Map<string, PeerReport>();
  const reportOn = (key: string | undefined, address = ''): PeerReport => {
    const link = links.findLast((each) => each.key === key && each.isNode);
    const isConnected = connected.includes(key ?? '');
    const protocol = link ? 'sync' : 'discovery';
    const report: PeerReport = reports.get(key ?? address) ?? {
      peerId: key ? peerIdOf(key) : null,
      publicKey: key ?? null,
      label: key && trust.labelOf(key),
      connected: isConnected,
      trusted: trust.trusts(key),
      distrust: key && trust.isRetired(key) ? trust.distrustOf(key) : undefined,
      configured: false,
      multiaddrs: [],
      protocol: isConnected ? protocol : undefined,
      roundTripMs: link?.roundTrip && Math.round(link.roundTrip * 10) / 10,
      clockOffsetMs: link?.clockOffset,
      lastError: link?.state === 'silent' ? 'silent: it has stopped answering' : undefined,
    };
    reports.set(key ?? address, report);
    return report;
  };

  for (const key of connected) reportOn(key).multiaddrs = absences.keys.get(key)?.multiaddrs ?? [];
  for (const { key, addresses, configured, lastSeen, lastError } of contacts) {
    const isRemembered = lastSeen ? !trust.isRetired(key!) : lastError && trust.trusts(key);
    if (!configured && !isRemembered && !connected.includes(key!)) continue;
    const report = reportOn(key, addresses[0]);
    report.multiaddrs = [...new Set([...report.multiaddrs, ...addresses.map(withoutPeerId)])];
    report.configured ||= configured;
    report.lastSeen ??= lastSeen;
    if (!report.connected) report.lastError ??= lastError;
  }
  return [...reports.values()];
}
