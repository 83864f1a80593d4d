import type { StoreChange } from '../../home/store.js';
import { declare, isCertificate, subjectOf } from '../../trust/credentials.js';
import { isGivenUp, type Fleet } from '../../trust/fleet.js';
import type { Trust } from '../../trust/trust.js';
import { LeylineError, invalid } from '../../util/errors.js';
import type { Node } from '../node.js';
import { storing } from './authority.js';
import { joinedFleets } from './membership.js';

const MOST_VISITED = 16;

export interface Departure {
  /** Absent if the node had already stopped accepting the fleet. */
  issuer?: string;
  /** How many members have heard. */
  told: number;
}

function fleetToLeave(trust: Trust, named: string | undefined): Fleet | undefined {
  const issuer = named === undefined ? undefined : trust.lineage.current(trust.resolve(named, 'ISSUER'));
  const [fleet, other] = joinedFleets(trust).filter((each) => !issuer || each.issuer === issuer);
  if (other) throw invalid('this node is in several fleets', 'Name the issuer of one: leyline leave ISSUER');
  if (issuer && !fleet) throw new LeylineError('not-found', `this node has not joined the fleet of ${named}`);
  return fleet;
}

/** The exchange that opens a visit shows the peer this node's chain, of which its departure is now a part. */
async function tell(node: Node, isMember: (key: string) => boolean): Promise<number> {
  const contacts = node.peers.contacts
    .filter(({ key, addresses }) => key && isMember(key) && addresses.length > 0)
    .sort((a, b) => (b.lastSeen ?? 0) - (a.lastSeen ?? 0))
    .slice(0, MOST_VISITED);
  const linked = node.peers.links.filter(({ key, isNode }) => isNode && isMember(key)).length;
  if (linked > 0) return node.acknowledgements().then(() => linked);
  const visits = await node.withNetwork((network) =>
    Promise.allSettled(contacts.map(({ addresses, key }) => network.dialler.visit(addresses, key))),
  );
  return visits.filter(({ status }) => status === 'fulfilled').length;
}

/** Gives up this node's membership, tells the fleet, and forgets it. Safe to repeat after a crash. */
export async function leave(node: Node, named: string | undefined): Promise<Departure> {
  const { trust, trustList, store, identity } = node.home;
  const fleet = fleetToLeave(trust, named);
  const staying = joinedFleets(trust).filter((each) => each.issuer !== fleet?.issuer);
  const certificates = trust.ledger
    .about(trust.self)
    .filter(isCertificate)
    .filter((each) => !isGivenUp(trust.ledger, trust.self, each) && !staying.some((other) => other.counts(each)));
  if (!fleet && certificates.length === 0)
    throw new LeylineError('not-found', 'this node has not joined a fleet', 'An issuer cannot leave its own.');

  const departures = certificates.map(({ issuedAt, expiresAt }) =>
    declare(identity, { kind: 'departure', member: trust.self, issuedAt, expiresAt }),
  );
  await store.commit(departures.map(storing));
  trust.learn(departures);
  if (!fleet) return { told: 0 };

  const isMember = (key: string): boolean => key === fleet.issuer || fleet.seatOf(key).certificates.length > 0;
  const told = await tell(node, isMember);
  const members = [...store.table('peers').keys(), ...node.peers.contacts.flatMap(({ key }) => key ?? [])].filter(
    isMember,
  );
  const own = trust.lineage.ancestors(trust.self);
  const statements = [...trust.ledger.all].filter((each) => each.kind !== 'succession');
  const fleets = statements.filter((each) => fleet.counts(each) && !own.includes(subjectOf(each)));
  await trustList.remove([fleet.issuer]);
  trust.drop(fleets);
  const gone = members.filter((key) => !trust.trusts(key));
  for (const key of gone) node.forget(key);
  await store.commit(gone.map((key): StoreChange => ['peers', key]));
  return { issuer: fleet.issuer, told };
}
