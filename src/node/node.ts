/**
 * The two things that operations work on. A `Node` is what a change goes through, and is a `RunningNode` or a
 * `StoppedNode`. A `Source` is what answers a lookup, and is a `RunningNode` or a `Client`.
 */
import type { ServiceQuery } from '../model/types.js';
import type { Network } from '../net/network.js';
import type { Link } from '../sync/link.js';
import type { Contact } from '../sync/contact.js';
import type { Certainty } from './certainty.js';
import type { Delivery } from './delivery.js';
import type { Home } from './home.js';
import type { Acknowledgements, Peering } from './peering.js';
import type { Registration } from './services/registrations.js';

/** What is known of other nodes at one moment. */
export interface Peers {
  contacts: Contact[];
  links: Link[];
  /** The keys of connected peers that speak only the discovery protocol. */
  discoveryKeys: string[];
  /** The addresses of another node that is running with this key, while one is. */
  twin?: string[];
}

export interface Node {
  readonly home: Home;
  /** Where others dial the node, or last did. */
  readonly addresses: string[];
  /** The addresses that it holds open. */
  readonly listening: string[];
  readonly peers: Peers;
  /** Waits for connected peers to have handled every change so far. Undefined if they hear of it only later. */
  acknowledgements(patience?: number): Promise<Acknowledgements | undefined>;
  /** After a change of trust: both ends have acted on it, and what it lets in has been fetched. */
  settle(): Promise<void>;
  /** Hands these peers the services, or their withdrawals. */
  deliver(peers: string[], registrations: Registration[]): Promise<Delivery>;
  /** Lends a network for exchanges with single peers. */
  withNetwork<T>(work: (network: Network) => Promise<T>): Promise<T>;
  /** Stops redialling a peer. Returns whether it was being dialled. */
  forget(key: string): boolean;
}

/** Something that a lookup could not learn. */
export type Gap =
  | { kind: 'no-answer'; address: string; reason: string }
  | { kind: 'cut-short'; address: string; reason: string }
  | { kind: 'no-peer' };

export interface Source {
  readonly home: Home;
  readonly peering: Peering;
  /** Whether what it holds can be taken for all there is. What one lookup could not learn is in its gaps. */
  readonly certainty: Certainty;
  /**
   * Makes the registry current for a query whose provider is already a key.
   * @param wait for how long the caller will then wait for changes, if it will.
   */
  refresh(query: ServiceQuery, wait?: number): Promise<Gap[]>;
}
