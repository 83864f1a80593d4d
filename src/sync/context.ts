import type { Share } from '../model/types.js';
import type { Registry } from '../registry/registry.js';
import type { Link } from './link.js';

/** What the parts of a replica have in common. */
export interface SyncContext {
  readonly registry: Registry;
  readonly share: Share;
  /** In the order they were opened. */
  readonly links: ReadonlySet<Link>;
  /** Milliseconds for which this node has itself been running: it stands still while the process is paused. */
  readonly runTime: number;
}
