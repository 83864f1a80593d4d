import { PRESENCE_SLOT } from '../model/records.js';
import { SECOND } from '../util/duration.js';
import { until } from '../util/until.js';
import { DIAL_WAIT, type Acknowledgements, type Peering } from './peering.js';
import type { Registration } from './services/registrations.js';

const DELIVERY_WAIT = 30 * SECOND;

/** How peers took a change, and which services were not sent, with why. */
export type Delivery = Acknowledgements & { heldBack?: string[] };

/** Sends the records of these services to peers that are being dialled, and waits for what they say. */
export async function handOver(peering: Peering, peers: string[], registrations: Registration[]): Promise<Delivery> {
  const { network, replica } = peering;
  await peering.firstDials({ patience: DIAL_WAIT });
  const keys = network.mesh.contacts
    .filter(({ configured, addresses }) => configured && peers.includes(addresses[0]!))
    .map(({ key }) => key);
  if (!keys.some((key) => key && network.connections.to(key))) throw peering.noPeerError('saved here, but ');
  const links = replica.openLinks.filter(({ key }) => keys.includes(key));
  // By the first ack each end has seen the other's credentials.
  await until(() => links.every(({ introduced }) => introduced), peering, 'step', DIAL_WAIT);
  const own = replica.registry.holding(replica.registry.trust.self);
  // Withdrawals made while no peer was given go along too.
  const slots = new Set([PRESENCE_SLOT, ...own.tombstones.keys(), ...registrations.map(({ id }) => id)]);
  for (const link of links) for (const slot of slots) link.outbox.record(own, slot);
  return peering.acknowledgements(DELIVERY_WAIT, links);
}
