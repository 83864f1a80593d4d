import { SECOND } from '../util/duration.js';
import { LIMITS } from '../model/limits.js';
import { peerIdOf } from '../model/peer-id.js';
import type { ServiceQuery } from '../model/types.js';
import type { Absence, AbsentService } from '../registry/absences.js';
import { HINTS, allowCommand, skewHint } from './wording/hints.js';
import type { Home } from '../node/home.js';
import type { Source } from '../node/node.js';
import { TWIN_REPORT_LASTS, type Peering } from '../node/peering.js';
import type { Held } from '../registry/holding.js';
import { scan } from '../registry/scan.js';
import type { Registry } from '../registry/registry.js';
import type { Link } from '../sync/link.js';
import { isCertificate } from '../trust/credentials.js';
import type { Trust } from '../trust/trust.js';

const MOST_HIDDEN = 1000;
const STRANGERS_ASKED = 16;

/** A service that a lookup leaves out or, without a name, a provider whose services it would. */
export interface Hidden {
  reason: Absence;
  providerPubkey: string;
  name?: string;
  instance?: string;
  /** For a service that is drained or failing: since when, and what its provider says of it. */
  since?: number;
  detail?: string;
  hint: string;
}

export interface PendingKey {
  publicKey: string;
  peerId: string;
  multiaddrs: string[];
  lastSeen: number;
  command: string;
}

/** Its key now, or one from which it has rotated. */
function isOwnKey({ lineage, self }: Registry['trust'], key: string): boolean {
  return lineage.ancestors(self).includes(key);
}

/** Keys that this node has met, and has neither allowed nor blocked. A lapsed member is its issuer's to renew. */
export function pendingKeys({ absences, trust, clock }: Registry, links: Link[]): PendingKey[] {
  for (const { key, trusted, isNode } of links) if (!trusted && isNode) absences.sawKey(key, clock.now());
  return [...absences.keys.values()].reverse().flatMap(({ publicKey, multiaddrs, lastSeen }) => {
    const distrust = isOwnKey(trust, publicKey) ? undefined : trust.distrustOf(publicKey);
    return distrust === 'untrusted' || (distrust === 'trust-expired' && trust.entryFor(publicKey))
      ? [{ publicKey, peerId: peerIdOf(publicKey), multiaddrs, lastSeen, command: allowCommand(publicKey) }]
      : [];
  });
}

/** A node does not fetch what it does not trust, so it asks for the names now. Admission notes each as it refuses it. */
async function askStrangers({ replica, network }: Peering, query: ServiceQuery): Promise<void> {
  const connections = replica.openLinks
    .filter((link) => link.isNode && !link.trusted)
    .slice(0, STRANGERS_ASKED)
    .flatMap(({ key }) => network.connections.to(key) ?? []);
  await Promise.allSettled(
    connections.map((connection) => network.discovery.query(connection, query, AbortSignal.timeout(SECOND))),
  );
}

/** For each revoked key whose name has passed to a trusted member (the same host, joined again), that member. */
function replacements(trust: Trust): Map<string, string> {
  const certificates = trust.current.filter(isCertificate);
  const holders = new Map(
    certificates.filter(({ member }) => trust.trusts(member)).map(({ name, member }) => [name, member]),
  );
  const replaced = certificates.filter(
    ({ name, member }) => holders.has(name) && trust.distrustOf(member) === 'revoked',
  );
  return new Map(replaced.map(({ name, member }) => [member, holders.get(name)!]));
}

/** Whether a key that was shut out has only ever asked, as a pipeline's does. */
function neverOffered(registry: Registry, links: Link[], key: string): boolean {
  const { trust } = registry;
  const hadNode = registry.holdings.get(key)?.presence ?? links.find((link) => link.key === key && link.isNode);
  const isShutOut = trust.isRetired(key) && !trust.entryFor(key);
  return isShutOut && !hadNode && !registry.absences.keys.get(key)?.multiaddrs.length;
}

/** Providers of which nothing is shown, and why. A stopped one whose services are all remembered is left to those. */
function* absentProviders({ replica, network }: Peering, query: ServiceQuery): Generator<[Absence, string]> {
  const { registry, openLinks } = replica;
  const { trust } = registry;
  const absent = registry.absences.isWhole ? [...registry.absences.services.values()] : [];
  const remembered = new Set(absent.filter(({ reason }) => reason === 'stopped').map((each) => each.providerPubkey));
  const allowed = trust.entries
    .filter(({ action }) => action === 'allow')
    .map(({ publicKey }) => trust.lineage.current(publicKey));
  const pending = pendingKeys(registry, openLinks).map(({ publicKey }) => publicKey);
  for (const key of new Set([...pending, ...registry.absences.keys.keys(), ...registry.holdings.keys(), ...allowed])) {
    if (isOwnKey(trust, key) || (query.provider && key !== query.provider)) continue;
    const holding = registry.holdings.get(key);
    const isHeard = holding?.reachable || holding?.services.size || network.connections.to(key);
    const silence = holding?.presence?.running === false ? 'stopped' : 'unreachable';
    const reason = trust.distrustOf(key) ?? (!isHeard && replica.role !== 'ask' ? silence : undefined);
    if (!reason || reason === 'rotated') continue;
    const isCleared = (reason === 'stopped' && remembered.has(key)) || neverOffered(registry, openLinks, key);
    if (query.provider || !isCleared) yield [reason, key];
  }
}

/** This home's services that are not advertised. Of those it knows more than it tells others, and with no node running. */
async function ownHidden({ registry, registrar, trust }: Home, query: ServiceQuery): Promise<Hidden[]> {
  const advertised = registry.holding(trust.self).services;
  const registrations = await registrar.matching(
    query,
    ({ id, drained, service }) => !advertised.has(id) && (drained !== undefined || !!service.check),
  );
  const told = await registry.withheld.find({ provider: trust.self });
  const sinces = new Map(told.map(({ id, since }) => [id, since]));
  return registrations.map(({ id, service: { name, instance }, drained, drainedAt, monitor }): Hidden => {
    const service = { providerPubkey: trust.self, name, instance, since: drainedAt ?? sinces.get(id) };
    if (drained !== undefined)
      return {
        reason: 'drained',
        ...service,
        detail: drained || undefined,
        hint: `End that with: leyline undrain ${id}`,
      };
    if (!monitor)
      return {
        reason: 'stopped',
        ...service,
        hint: 'Only a running node can run its check. Start one with: leyline serve --detach',
      };
    const detail = monitor.lastFailure?.detail;
    return {
      reason: 'failing-check',
      ...service,
      detail,
      hint: detail ? 'It is advertised again once its check passes.' : 'Its check has not passed yet.',
    };
  });
}

/** Only the name and tags are kept of what is gone, so other filters do not narrow this part. */
function absentServices({ absences }: Registry, query: ServiceQuery): Promise<AbsentService[]> {
  return scan({
    query: { ...query, metadata: undefined },
    size: absences.services.size,
    candidates: () => [...absences.services.values()],
    pick: (absent, matches) => (matches({ ...absent, metadata: {} }) ? absent : undefined),
  });
}

/** Every cause that this node knows of for which something is missing from the answer to a query. */
export async function explain({ home, peering }: Source, given: ServiceQuery, askPeers: boolean): Promise<Hidden[]> {
  const { registry, trust } = home;
  const query = { ...given, limit: MOST_HIDDEN };
  if (askPeers) await askStrangers(peering, query);
  const hidden: Hidden[] = [];
  const replaced = replacements(trust);
  const add = (
    reason: Absence,
    providerPubkey: string,
    name?: string,
    hint = HINTS[reason]({ key: providerPubkey }, trust),
  ): void => {
    const provider = query.provider ? undefined : replaced.get(providerPubkey);
    const isBack =
      provider &&
      (!name || registry.find({ provider, name, exact: true, limit: 1 }, (held) => held.name === name).length > 0);
    if (!isBack) hidden.push({ reason, providerPubkey, name, hint });
  };

  hidden.push(...(await ownHidden(home, query)));
  const withheld = (await registry.withheld.find(query)).filter(({ providerPubkey }) => providerPubkey !== trust.self);
  for (const { reason, providerPubkey, id, name, instance, since, detail } of withheld)
    hidden.push({
      reason,
      providerPubkey,
      name,
      instance,
      since,
      detail,
      hint: HINTS[reason]({ key: providerPubkey, id }, trust),
    });
  const now = registry.clock.now();
  const isHidden = (held: Held): boolean => registry.whyHidden(held, now) !== undefined;
  for (const held of await registry.index.findInSlices(query, isHidden, registry.holdings.get(query.provider ?? ''))) {
    const { providerPubkey: key, id, name, tags } = held;
    const reason = registry.whyHidden(held, now);
    if (reason) add(reason, key, name, HINTS[reason]({ key, id, tags }, trust));
  }

  const told = new Set(withheld.map(({ providerPubkey, id }) => providerPubkey + id));
  for (const absent of await absentServices(registry, query)) {
    const { providerPubkey: key, id, name } = absent;
    if (isOwnKey(trust, key) || told.has(key + id) || registry.holdings.get(key)?.services.has(id)) continue;
    const standing = trust.standing(key);
    const offset = peering.peers.links.find((link) => link.key === key)?.clockOffset ?? 0;
    if (!standing.trusted) add(standing.reason, key, name);
    else if (Math.abs(offset) > LIMITS.clockSkew) add('clock-skew', key, name, skewHint(offset));
    else if (!['untrusted', 'blocked', 'trust-expired'].includes(absent.reason))
      add(absent.reason, key, name, HINTS[absent.reason]({ key, id }, trust));
  }

  for (const { key, contestedAt } of registry.holdings.values()) {
    const hasTwin = peering.replica.claims.isContested(key) || now - contestedAt < TWIN_REPORT_LASTS;
    if (hasTwin && (query.provider ?? key) === key) add('duplicate-key', key);
  }
  const named = new Set(hidden.map(({ providerPubkey }) => providerPubkey));
  for (const [reason, key] of absentProviders(peering, query)) if (!named.has(key)) add(reason, key);
  return hidden;
}
