import { withoutPeerId } from '../model/address.js';
import { peerIdOf } from '../model/peer-id.js';
import type { Distrust } from '../model/trust.js';
import { Mesh } from '../sync/mesh.js';
import { recallPeers } from './memory.js';
import type { Node } from './node.js';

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

function connectedKeys({ replica, peering }: Node): string[] {
  const linked = replica.openLinks.filter(({ isNode, state }) => isNode && state === 'live').map(({ key }) => key);
  return [...new Set([...linked, ...(peering?.network.discoveryPeers.keys ?? [])])];
}

export function peerCount(node: Node): number {
  return connectedKeys(node).length;
}

function offlineMesh({ replica, store, registry, settings }: Node): Mesh {
  const mesh = new Mesh(replica, Math.random);
  recallPeers(store, registry, mesh);
  mesh.configure(settings.peers);
  return mesh;
}

/** Connected peers first, then those that are configured or remembered. */
export function peerReports(node: Node): PeerReport[] {
  const { trust, replica, peering } = node;
  const connected = connectedKeys(node);
  const { contacts } = peering?.network.mesh ?? offlineMesh(node);
  const reports = new Map<string, PeerReport>();
  const reportOn = (key: string | undefined, address = ''): PeerReport => {
    const link = replica.openLinks.findLast((each) => each.key === key && each.isNode);
    const isConnected = connected.includes(key ?? '');
    const report = reports.get(key ?? address) ?? {
      peerId: key ? peerIdOf(key) : null,
      publicKey: key ?? null,
      label: key && trust.labelOf(key),
      connected: isConnected,
      trusted: trust.trusts(key),
      distrust: key && trust.isRetired(key) ? trust.distrustOf(key) : undefined,
      configured: false,
      multiaddrs: [],
      protocol: isConnected ? (link ? 'sync' : 'discovery') : undefined,
      roundTripMs: link?.roundTrip && Math.round(link.roundTrip * 10) / 10,
      clockOffsetMs: link?.clockOffset,
      lastError: link?.state === 'silent' ? 'silent: it has stopped answering' : undefined,
    };
    reports.set(key ?? address, report);
    return report;
  };

  for (const key of connected) reportOn(key).multiaddrs = node.registry.absences.keys.get(key)?.multiaddrs ?? [];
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
