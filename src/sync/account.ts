/** What a node tells a member that asks it once, so that the member need not ask every other. */
import * as v from 'valibot';
import { Addresses, Key } from '../model/fields.js';
import type { Registry } from '../registry/registry.js';
import type { Trust } from '../trust/trust.js';

const MEMBERS_NAMED = 32;
const MOST_EXCEPTIONS = 1024;

export const RunningMembers = v.pipe(v.array(v.object({ key: Key, addresses: Addresses })), v.maxLength(64));

/** It holds all that is up of these fleets, by their issuers, but for the keys that its own trust list decides for, or that it cannot see. */
export const CoverageSchema = v.object({
  fleets: v.array(Key),
  except: v.array(Key),
  /** Those in `except` that it cannot see, and does not know to be gone. */
  unseen: v.optional(v.array(Key)),
});
export type Coverage = v.InferOutput<typeof CoverageSchema>;

/** Some of the nodes that are up, the issuers first, and where they are. */
export function runningMembers({ holdings, trust }: Registry): v.InferOutput<typeof RunningMembers> {
  const isIssuer = (key: string): number => Number(trust.fleets.some(({ issuer }) => issuer === key));
  return [...holdings.values()]
    .filter(({ key, reachable, presence }) => reachable && presence?.running && key !== trust.self)
    .sort((a, b) => isIssuer(b.key) - isIssuer(a.key))
    .slice(0, MEMBERS_NAMED)
    .map(({ key, presence }) => ({ key, addresses: presence!.multiaddrs }));
}

/** @param unseen the providers that it may not be showing whole. */
export function coverageOf(trust: Trust, unseen: string[]): Coverage | undefined {
  const narrowed = trust.entries.filter(({ action, tags, expiresAt }) => action === 'block' || (tags ?? expiresAt));
  const except = narrowed.map(({ publicKey }) => trust.lineage.current(publicKey));
  // Refusing an admin refuses the members that it certified too.
  const whole = trust.fleets.filter((fleet) => !except.some((key) => key === fleet.issuer || fleet.appointmentOf(key)));
  except.push(...unseen);
  return except.length <= MOST_EXCEPTIONS ? { fleets: whole.map(({ issuer }) => issuer), except, unseen } : undefined;
}

/** Whether the node that gave a coverage would have a key's services, if the key were up. */
export function covers(trust: Trust, { fleets, except }: Coverage, key: string): boolean {
  if (except.includes(key)) return false;
  return trust.fleets
    .filter(({ issuer }) => fleets.includes(issuer))
    .some((fleet) => key === fleet.issuer || fleet.liveCertificatesOf(key, trust.now()).length > 0);
}
