import type { Share } from '../model/types.js';
import type { Registry } from '../registry/registry.js';
import type { BlindSpots } from './blind-spots.js';
import type { Budgets } from './budget.js';
import type { Claims } from './claims.js';
import type { Link } from './link.js';
import type { LostProviders } from './lost-providers.js';
import type { Schedule } from './schedule.js';

/**
 * What a process is on the network, for as long as it runs. `serve` is a running node. The others are commands:
 * `follow` keeps links and fetches, `deliver` only hands over records of its own, and `ask` keeps no links and only
 * queries, which takes the same time however much its peers hold.
 */
export type Role = 'serve' | 'follow' | 'deliver' | 'ask';

/** What the parts of a replica have in common. */
export interface SyncContext {
  readonly registry: Registry;
  readonly role: Role;
  readonly share: Share;
  /** In the order they were opened. */
  readonly links: ReadonlySet<Link>;
  readonly openLinks: Link[];
  /** The keys found at the addresses that this node was configured with. */
  readonly configured: ReadonlySet<string>;
  /** Whether a peer has yet to say what it holds, or to hand over what this node asked for. */
  readonly isSyncing: boolean;
  /** How far this node has got with its start, while that lasts. */
  readonly startRound?: number;
  readonly blindSpots: BlindSpots;
  readonly lost: LostProviders;
  readonly claims: Claims;
  readonly budgets: Budgets;
  readonly schedule: Schedule;
  /** Milliseconds for which this node has itself been running: it stands still while the process is paused. */
  readonly uptime: number;
}
