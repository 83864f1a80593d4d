/** The intervals of replication and liveness, in milliseconds. */
export const TIMING = {
  /** How often the owner calls `tick` while anything is under way. An idle node ticks once for each ping. */
  tick: 100,
  /** A tick later than this means that this node was paused or busy, which is not held against its peers. */
  lateTick: 150,
  ping: 1000,
  /** Between pings to a peer that has others watch this node for it. */
  relaxedPing: 30_000,
  /** A link whose ping is this late is suspect, and has every link probed. */
  suspect: 1000,
  /** This late, it is not believed, but is kept: closing it would only add handshakes to an overloaded host. */
  silent: 2100,
  /** This late, it is closed, since TCP's own retries grow too far apart to heal a partition soon. */
  dead: 5000,
  /** How long every link is watched closely after a suspicion. */
  alert: 3000,
  /** The longest that a node which is cut off goes on showing what it knew. */
  cutOff: 300_000,
  /** How long it then goes on, for its other links to come back: a dial's deadline, a retry and a handshake. */
  recovery: 6000,
  /** How long lookups wait for a node that has been paused to hear from a peer. */
  wake: 1000,
  /** How long a service whose renewal has not come is in doubt, while its provider seems to be running. */
  lateRenewal: 30_000,
  /** How long services that are missing stay in doubt after their provider voided them, or sent another of them. */
  readvertising: 3500,
  /** The longest that a provider which has come back stays hidden, until its changes have been fetched. */
  returning: 1000,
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
  /** What each new record adds to that, for the peer whose turn it is. A trickle cannot keep a turn. */
  perRecord: 2,
  /** How long a change waits for peers to acknowledge it. */
  acknowledge: 500,
  /** A link whose first barrier is not back by then is closed, or it would count as a sync in flight for ever. */
  firstAck: 15_000,
  /** How long a stranger has to prove itself to a `share: none` node. */
  introduction: 3000,
  /** Between the claims of nodes that run with one key. */
  claim: 1000,
  /** How long one holds, which outlasts a pause of two seconds. */
  claimLasts: 3500,
  /** How long a node waits for one, when a peer says that its key is in use. */
  claimWait: 2200,
  /** How often two nodes with one key take it back from each other, if their claims do not get through. */
  contest: 10_000,
} as const;
