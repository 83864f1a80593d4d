import type { Trust } from '../trust/trust.js';

/**
 * How many of these members answer independently. An admin that hides its revocation can make up members to agree with
 * it, so one that was not known beforehand counts as the admin that certified it.
 */
export function countOpinions(trust: Trust, members: string[], remembered: ReadonlySet<string>): number {
  const speakerFor = (key: string): string => {
    const byAdmin = trust.membershipsOf(key).find(({ certificate }) => certificate.promotion);
    return byAdmin && !remembered.has(key) ? byAdmin.certificate.issuer : key;
  };
  return new Set(members.map(speakerFor)).size;
}
