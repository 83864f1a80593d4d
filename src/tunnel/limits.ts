const MiB = 1024 * 1024;

export const CALL_LIMITS = {
  /** Open on one provider's node, for one caller and for all. */
  callerConnections: 2048,
  connections: 8192,
  /** Running on one provider's node, likewise. */
  callerCommands: 32,
  commands: 128,
  /** What one call may hold for a slow reader, and what all together may hold beyond their first windows. */
  window: 16 * MiB,
  windows: 128 * MiB,
} as const;
