/** What a command does on the network when no node is running for its home. */
import { LeylineError, messageOf } from '../model/errors.js';
import { SECOND } from '../model/limits.js';
import { PRESENCE_SLOT } from '../model/records.js';
import { inSlices } from '../model/slices.js';
import type { ServiceQuery } from '../model/types.js';
import { runCheck } from './health.js';
import type { Node } from './node.js';
import type { Acknowledgements, Peering } from './peering.js';
import type { Registration } from './registration-plan.js';
import { until } from './until.js';

const MDNS_WAIT = SECOND;
const DIAL_WAIT = 3.5 * SECOND;
const FIND_WAIT = 1.5 * SECOND;
const QUERY_DEADLINE = 60 * SECOND;
const DELIVERY_WAIT = 30 * SECOND;

export interface Gathering {
  query: ServiceQuery;
  /** Keeps links open for later changes, where otherwise one query is enough. */
  live: boolean;
  /** Keys to look for in the DHT if no peer has anything of theirs. */
  sought: string[];
  /** How long to wait for the first dials. */
  patience?: number;
}

function answered({ replica, peering }: Node): number {
  return (
    replica.openLinks.length + (peering?.network.asked.length ?? 0) + (peering?.network.discoveryPeers.keys.length ?? 0)
  );
}

/** The configured peers that could not be reached, each with the reason. */
function failures({ network }: Peering): string[] {
  return network.mesh.contacts
    .filter(({ configured, lastError, key }) => configured && (lastError || !key))
    .map(({ addresses, lastError }) => `${addresses[0]} (${lastError ?? 'timed out'})`);
}

function noPeer(peering: Peering, prefix = ''): LeylineError {
  return new LeylineError(
    'no-peer',
    `${prefix}no peer answered: ${failures(peering).join(', ')}`,
    'Check the address, and that "leyline serve" is running there.',
  );
}

/** Throws if peers were given and none of them has answered. */
export function requirePeer({ peering, settings }: Node): void {
  if (peering && settings.peers.length > 0 && failures(peering).length === settings.peers.length) throw noPeer(peering);
}

/** Fills a short-lived node's registry with what answers the query. Resolves to notes for the user. */
export async function gather(node: Node, { query, live, sought, patience = DIAL_WAIT }: Gathering): Promise<string[]> {
  const { registry, registrar, replica, settings, store } = node;
  const notes: string[] = [];
  // Checks are run by a serving node; without one, a checked service is not known to be well.
  const fit = await registrar.matching(
    { ...query, limit: undefined },
    ({ drained, service }) => drained === undefined && !service.check,
  );
  await inSlices(fit, ({ id, service }) => replica.publisher.offer(id, service));

  if (settings.mdns || settings.peers.length > 0 || store.table('peers').size > 0) {
    // Without links there are no routes to judge by. Each peer leaves out what it finds unreachable.
    registry.judgesLiveness = live;
    const peering = await node.connect({ role: live ? 'sync' : 'ask', dial: 'known' });
    // Every peer is waited for, even in a fleet: one that has answered may block, or be cut off from, one that is slow.
    await peering.firstDials({ patience: Math.min(patience, DIAL_WAIT) });
    if (settings.mdns && settings.peers.length === 0 && answered(node) === 0) {
      if (await until(() => answered(node) > 0, peering, 'step', Math.min(patience, MDNS_WAIT)))
        await peering.firstDials({ mdns: true });
    }
    notes.push(...failures(peering).map((failure) => `No answer from ${failure}.`));
    if (!live) notes.push(...(await ask(node, peering, query, sought)));
  }
  if (answered(node) > 0) return notes;
  const remembered =
    node.peering?.network.mesh.contacts.filter(({ configured, lastError }) => !configured && lastError) ?? [];
  notes.push(
    ...remembered.slice(0, 3).map(({ addresses, lastError }) => `No answer from ${addresses[0]} (${lastError}).`),
  );
  notes.push("No peer was found, so only this home's own services are known.");
  return notes;
}

async function ask({ registry }: Node, peering: Peering, query: ServiceQuery, sought: string[]): Promise<string[]> {
  const { network } = peering;
  const notes: string[] = [];
  const done = new Set<unknown>();
  const askNewcomers = (): Promise<unknown> =>
    Promise.all(
      network.asked
        .filter((connection) => !done.has(connection))
        .map(async (connection) => {
          done.add(connection);
          await network.discovery
            .query(connection, query, AbortSignal.timeout(QUERY_DEADLINE))
            .catch((error: unknown) => {
              notes.push(`The answer from ${connection.remoteAddr.toString()} is incomplete: ${messageOf(error)}.`);
            });
        }),
    );
  await askNewcomers();
  const missing = sought.filter((key) => !registry.holdings.get(key)?.services.size && !network.connections.to(key));
  if (missing.length === 0 || done.size === 0) return notes;
  await Promise.all(missing.map((key) => network.finder.find(key, FIND_WAIT)));
  await peering.firstDials();
  await askNewcomers();
  return notes;
}

/** Hands the given peers these services, or their withdrawals. Those that are drained or fail their check stay back. */
export async function deliver(
  node: Node,
  peers: string[],
  registrations: Registration[],
): Promise<Acknowledgements & { heldBack: string[] }> {
  const { replica, registry, registrar } = node;
  const heldBack: string[] = [];
  if (node.isServing) {
    node.peering!.network.mesh.configure([...new Set([...node.settings.peers, ...peers])]);
  } else {
    replica.intake.fetches = false;
    replica.publisher.disclaimNode();
    for (const { id, service, drained } of registrations.filter(({ id }) => registrar.byId.has(id))) {
      const failure =
        drained === undefined
          ? (await Promise.all((service.check ?? []).map((check) => runCheck(check)))).find(Boolean)
          : 'it is drained';
      if (failure) heldBack.push(`${service.name}: ${failure}`);
      else replica.publisher.offer(id, service);
    }
    node.settings = { ...node.settings, peers };
    await node.connect({ role: 'sync', dial: 'given' });
  }

  const peering = node.peering!;
  await peering.firstDials({ patience: DIAL_WAIT });
  const keys = peering.network.mesh.contacts
    .filter(({ configured, addresses }) => configured && peers.includes(addresses[0]!))
    .map(({ key }) => key);
  if (!keys.some((key) => key && peering.network.connections.to(key))) throw noPeer(peering, 'saved here, but ');
  const links = replica.openLinks.filter(({ key }) => keys.includes(key));
  // By the first ack each end has seen the other's credentials.
  await until(() => links.every(({ introduced }) => introduced), peering, 'step', DIAL_WAIT);
  const own = registry.holding(registry.trust.self);
  // Withdrawals made while no peer was given go along too.
  const slots = new Set([PRESENCE_SLOT, ...own.guards.keys(), ...registrations.map(({ id }) => id)]);
  for (const link of links) for (const slot of slots) link.outbox.record(own, slot);
  return { ...(await peering.acknowledgements(DELIVERY_WAIT, links)), heldBack };
}
