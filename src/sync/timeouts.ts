import type { SyncContext } from './context.js';
import type { Link } from './link.js';
import { TIMING } from './timing.js';

/** Why a link's time is up, if it is. */
export function timeoutOf(link: Link, { uptime, share }: SyncContext): string | undefined {
  if (link.state === 'closed') return undefined;
  const age = uptime - link.openedAt;
  if ((share === 'none' || link.isShutOut) && link.isUninvited && age > TIMING.introduction) return 'not trusted';
  if (link.referral && age > TIMING.introduction) return 'it was referred elsewhere';
  if (!link.introduced && age > TIMING.firstAck) return 'it never answered';
  return link.state === 'silent' && link.lateness >= TIMING.dead ? 'it has fallen silent' : undefined;
}

/** How soon a link could change its state with nothing more heard. */
export function nextDeadline({ state, lateness }: Link): number {
  if (state !== 'live') return TIMING.tick;
  return (lateness < TIMING.suspect ? TIMING.suspect : TIMING.silent) - lateness;
}
