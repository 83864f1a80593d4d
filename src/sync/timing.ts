/** The intervals of replication and liveness, in milliseconds. */
export const TIMING = {
  /** How often the owner calls `tick`. */
  tick: 100,
  /** A longer gap between ticks means that this node was paused or busy, and is not held against its peers. */
  longestTick: 250,
  ping: 1000,
  /** A link this quiet is not believed, but is kept: closing it would only add handshakes to an overloaded host. */
  silent: 2100,
  /** A link this quiet is closed, since TCP's own retries grow too far apart to heal a partition soon. */
  dead: 6000,
  /** After a route gets worse, other offers may still be echoes of it. They are withdrawn within this time. */
  holdDown: 200,
  /** How long a provider stays shown while a redial or another route is awaited. */
  grace: 1500,
  /** Notices of changes are gathered for this long, and then given as long again, twice, to arrive by the usual route. */
  notice: 250,
  /** A peer that has sent nothing new for this long loses its turn in a catch-up. */
  stalled: 2000,
  /** The longest that a busy source can put off comparing with another peer. */
  longestDeferral: 10_000,
  /** How long a change waits for peers to acknowledge it. */
  acknowledge: 500,
  /** A link whose first barrier is not back by then is closed, or it would count as a sync in flight for ever. */
  firstAck: 15_000,
  /** How long a stranger has to prove itself to a `share: none` node. */
  introduction: 3000,
  /** How often two nodes with one key take it back from each other. */
  contest: 10_000,
} as const;
