/** For how long each kind of record is kept. A provider's clock may be a minute from ours, and either may be wrong. */
import { LIMITS, expiryOf } from '../model/limits.js';

/** The dates of a tombstone. */
export interface Span {
  version: number;
  until: number;
  /** Run time for which it is kept regardless, in case the clock that says `until` has passed is wrong. */
  keepToElapsed: number;
}

/**
 * When a descriptor or note that arrives now ends here. A running provider's clock may be behind ours, which would
 * make its records expire before they are renewed. So they get their TTL from now, up to the skew that is allowed.
 */
export function endOf(record: { advertisedAt: number; ttl: number }, now: number, isRunning: boolean): number {
  const expiry = expiryOf(record);
  return isRunning ? Math.min(Math.max(now + record.ttl, expiry), expiry + LIMITS.clockSkew) : expiry;
}

/** No descriptor that a tombstone voids can outlast the longest TTL, whatever its withdrawal says. */
export function spanOf(version: number, until: number, elapsed: number, earlier?: Span): Span {
  const life = Math.min(until - version, LIMITS.maxTtl);
  return {
    version,
    until: Math.max(version + life, earlier?.until ?? 0),
    keepToElapsed: Math.max(elapsed + life, earlier?.keepToElapsed ?? 0),
  };
}

/** A descriptor can outlive its date by the skew between two clocks, so what voids it must too. */
export function isInForce({ until }: Span, now: number): boolean {
  return until + LIMITS.clockSkew > now;
}

/** Whether another provider's withdrawal or floor is dated further ahead than a wrong clock is allowed to explain. */
export function isFarAhead(date: number, now: number): boolean {
  return date > now + LIMITS.withdrawalLead;
}
