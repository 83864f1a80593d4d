import { setTimeout as sleep } from 'node:timers/promises';
import type { StoredRestart } from '../../home/store.js';
import { LIMITS } from '../../model/limits.js';
import type { Tombstone } from '../../registry/holding.js';
import type { Registry } from '../../registry/registry.js';
import { SECOND } from '../../util/duration.js';
import { inSlices } from '../../util/slices.js';
import type { Home } from '../home.js';
import type { Registration } from './registrations.js';

const POLL_MS = 20;
/** How long the commands that held leases have to ask for them again. */
const LEASE_WAIT = 3 * SECOND;
/** How long first checks may keep a node in doubt about its own services: after a plain start, and after a restart. */
const CHECK_WAIT = { start: 3.5 * SECOND, restart: 60 * SECOND };

/** What the last run left for the next, while peers are still keeping its services. */
export function pendingRestart({ store, clock }: Home): StoredRestart | undefined {
  const stored = store.table('restart').get('last');
  return stored && stored.backBy > clock.now() ? stored : undefined;
}

/**
 * What was withdrawn while no node ran, under a key that has since been rotated. Peers take nothing more from that key.
 * The leases may come back, and are seen to with the others.
 */
function withdrawnByOldKeys({ trust, holdings }: Registry, { leases }: StoredRestart): [id: string, Tombstone][] {
  const oldKeys = trust.lineage.ancestors(trust.self).filter((key) => key !== trust.self);
  const leased = new Set(leases);
  return oldKeys.flatMap((key) => [...(holdings.get(key)?.tombstones ?? [])]).filter(([id]) => !leased.has(id));
}

/**
 * Advertises a starting node's services, and resolves once each is advertised or known not to be fit. After a restart
 * peers still show what the node had, so each service that is not renewed is withdrawn.
 */
export async function bringUp(
  { registrar, publisher, registry }: Home,
  restart: StoredRestart | undefined,
  stopping: AbortSignal,
): Promise<void> {
  const unheardOf = restart ? withdrawnByOldKeys(registry, restart) : [];
  await registrar.start(restart?.passing);
  await inSlices(unheardOf, ([id, { version, until }]) => {
    const registration = registrar.byId.get(id);
    if (stopping.aborted || (registration && registration.drained === undefined)) return;
    publisher.withdraw(id, until - version, registration ? 'drained' : 'unregistered');
  });
  const began = performance.now();
  const withdraw = ({ id, service }: Registration): void => publisher.withdraw(id, service.ttl, 'failing-check');
  const isAwaited = (registration: Registration): boolean => {
    const state = registrar.stateOf(registration);
    if (restart && state === 'failing') withdraw(registration);
    return state === 'starting' && registrar.byId.has(registration.id);
  };
  let checked = [...registrar.byId.values()].filter(({ service }) => service.check);
  let leases = restart?.leases ?? [];
  while (!stopping.aborted) {
    const waited = performance.now() - began;
    checked = [...checked, ...leases.flatMap((id) => registrar.byId.get(id) ?? [])].filter(isAwaited);
    leases = leases.filter((id) => !registrar.byId.has(id));
    if (waited > LEASE_WAIT) for (const id of leases.splice(0)) publisher.withdraw(id, LIMITS.maxTtl, 'unregistered');
    if (checked.length + leases.length === 0 || waited > CHECK_WAIT[restart ? 'restart' : 'start']) break;
    await sleep(POLL_MS);
  }
  if (stopping.aborted || !restart) return;
  checked.forEach(withdraw);
  publisher.finishResuming();
}
