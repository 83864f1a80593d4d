import { formatDuration } from '../model/duration.js';
import { LIMITS, SECOND } from '../model/limits.js';
import { peerIdOf } from '../model/peer-id.js';
import { matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import type { Absence } from '../registry/absences.js';
import type { Node } from './node.js';

const MOST_HIDDEN = 1000;
const STRANGERS_ASKED = 16;

/** A service that a lookup leaves out or, without a name, a provider whose services it would. */
export interface Hidden {
  reason: Absence;
  providerPubkey: string;
  name?: string;
  hint: string;
}

export interface PendingKey {
  publicKey: string;
  peerId: string;
  multiaddrs: string[];
  lastSeen: number;
  command: string;
}

export const HINTS: Record<Absence, (key: string, id?: string) => string> = {
  untrusted: (key) => `leyline trust allow ${key}`,
  blocked: (key) => `leyline trust remove ${key}`,
  'trust-expired': (key) => `Its allow or membership ran out. Invite it again, or: leyline trust allow ${key}`,
  revoked: () => 'Its issuer revoked it. It can join again only with a new key.',
  rotated: () => 'This key was replaced, and only its successor is accepted.',
  'key-conflict': () => 'Its key signed two successors, so one is a thief. Allow the right one by its key.',
  'out-of-scope': (key) =>
    `Not all of its tags are in scope. Widen that with: leyline trust allow ${key} --tag PATTERN`,
  expired: () => 'Its TTL ran out without a renewal.',
  'clock-skew': () => 'The two clocks differ by over a minute. Compare them with: leyline doctor',
  'bad-signature': () => 'It was changed after it was signed.',
  'wrong-peer-id': () => "Its peer ID does not belong to its provider's key.",
  malformed: () => 'It is not a valid descriptor, or is past a size limit.',
  'over-quota': () => 'Its provider has more services than one provider may.',
  unreachable: () => 'No link leads to its node. See why with: leyline peers',
  stopped: () => 'Its node was stopped.',
  restarted: () => 'Its node restarted and has not advertised it again.',
  unregistered: () => 'Its provider unregistered it.',
  updated: () => 'It was changed.',
  'failing-check': () => 'Its health check is failing. See why on its node with: leyline discover --local',
  drained: (_, id) => `It is drained. On its node: leyline undrain ${id}`,
};

/** Keys that this node has met, and has neither allowed nor blocked. */
export function pendingKeys({ registry, trust, replica, clock }: Node): PendingKey[] {
  for (const { key, trusted, isNode } of replica.openLinks)
    if (!trusted && isNode) registry.absences.sawKey(key, clock.now());
  return [...registry.absences.keys.values()].reverse().flatMap(({ publicKey, multiaddrs, lastSeen }) => {
    const distrust = trust.distrustOf(publicKey);
    return distrust === 'untrusted' || distrust === 'trust-expired'
      ? [{ publicKey, peerId: peerIdOf(publicKey), multiaddrs, lastSeen, command: HINTS.untrusted(publicKey) }]
      : [];
  });
}

/** A node does not fetch what it does not trust, so it asks for the names now. Admission notes each as it refuses it. */
async function askStrangers({ replica, peering }: Node, query: ServiceQuery): Promise<void> {
  const network = peering?.network;
  const connections = replica.openLinks
    .filter((link) => link.isNode && !link.trusted)
    .slice(0, STRANGERS_ASKED)
    .flatMap(({ key }) => network?.connections.to(key) ?? []);
  await Promise.allSettled(
    connections.map((connection) => network!.discovery.query(connection, query, AbortSignal.timeout(SECOND))),
  );
}

/** For each revoked key whose name has passed to a trusted member (the same host, joined again), that member. */
function replacements({ trust }: Node): Map<string, string> {
  const certificates = [...trust.credentials.values()].filter((each) => each.kind === 'certificate');
  const holders = new Map(
    certificates
      .filter(({ member }) => trust.trusts(member))
      .map(({ issuer, name, member }) => [issuer + name, member]),
  );
  const replaced = certificates.filter(
    ({ issuer, name, member }) => holders.has(issuer + name) && trust.distrustOf(member) === 'revoked',
  );
  return new Map(replaced.map(({ issuer, name, member }) => [member, holders.get(issuer + name)!]));
}

/** Every cause that this node knows of for which something is missing from the answer to a query. */
export async function explain(node: Node, given: ServiceQuery, askPeers: boolean): Promise<Hidden[]> {
  const { registry, registrar, trust, replica } = node;
  const query = { ...node.resolve(given), limit: MOST_HIDDEN };
  if (askPeers) await askStrangers(node, query);
  const hidden: Hidden[] = [];
  const replaced = replacements(node);
  const add = (reason: Absence, providerPubkey: string, name?: string, hint = HINTS[reason](providerPubkey)): void => {
    const provider = query.provider ? undefined : replaced.get(providerPubkey);
    const isBack =
      provider && (!name || registry.find({ provider, name, limit: 1 }, (held) => held.name === name).length > 0);
    if (!isBack) hidden.push({ reason, providerPubkey, name, hint });
  };

  for (const { id, service, drained, monitor } of await registrar.matching(
    query,
    ({ id, drained, service }) =>
      !registry.holding(trust.self).services.has(id) && (drained !== undefined || !!service.check),
  )) {
    const failure =
      monitor?.lastFailure?.detail ?? (monitor ? 'it has not passed yet' : 'checks run only under: leyline serve');
    if (drained === undefined) add('failing-check', trust.self, service.name, `Its check: ${failure}`);
    else
      add(
        'drained',
        trust.self,
        service.name,
        `${drained ? `Reason: ${drained}. ` : ''}End that with: leyline undrain ${id}`,
      );
  }
  const now = registry.clock.now();
  for (const held of registry.search(query, (each) => registry.whyHidden(each, now) !== undefined))
    add(registry.whyHidden(held, now)!, held.providerPubkey, held.name);

  // Metadata is not kept for what is gone, so a metadata filter does not narrow this part.
  const matches = matcher({ ...query, metadata: undefined });
  for (const absent of registry.absences.services.values()) {
    const { providerPubkey: key, id, name } = absent;
    if (key === trust.self || registry.holdings.get(key)?.services.has(id) || !matches({ ...absent, metadata: {} }))
      continue;
    const standing = trust.standing(key);
    const offset = replica.openLinks.find((link) => link.key === key)?.clockOffset ?? 0;
    if (!standing.trusted) add(standing.reason, key, name);
    else if (Math.abs(offset) > LIMITS.clockSkew)
      add(
        'clock-skew',
        key,
        name,
        `Its clock is ${formatDuration(Math.abs(offset))} ${offset > 0 ? 'ahead of' : 'behind'} ours.`,
      );
    else if (!['untrusted', 'blocked', 'trust-expired'].includes(absent.reason))
      add(absent.reason, key, name, HINTS[absent.reason](key, id));
  }

  const named = new Set(hidden.map(({ providerPubkey }) => providerPubkey));
  const allowed = trust.entries
    .filter(({ action }) => action === 'allow')
    .map(({ publicKey }) => trust.lineage.current(publicKey));
  for (const key of new Set([
    ...pendingKeys(node).map(({ publicKey }) => publicKey),
    ...registry.absences.keys.keys(),
    ...registry.holdings.keys(),
    ...allowed,
  ])) {
    if (named.has(key) || key === trust.self || (query.provider && key !== query.provider)) continue;
    const standing = trust.standing(key);
    const holding = registry.holdings.get(key);
    const isHeard = holding?.reachable || holding?.services.size || node.peering?.network.connections.to(key);
    if (!standing.trusted && standing.reason !== 'rotated') add(standing.reason, key);
    else if (standing.trusted && !isHeard && registry.judgesLiveness)
      add(holding?.presence?.running === false ? 'stopped' : 'unreachable', key);
  }
  return hidden;
}
