import { Identity } from '../../src/model/keys.js';
import { declare } from '../../src/trust/credentials.js';
import { Trust } from '../../src/trust/trust.js';

const observer = Identity.generate();

/** A node's trust, with a list of `[identity, terms]`. */
export function trusting(entries, now = () => 0) {
  const trust = new Trust(observer.publicKey, now);
  trust.setEntries(entries.map(([{ publicKey }, terms]) => ({ publicKey, action: 'allow', ...terms })));
  return trust;
}

export const verdict = (trust, { publicKey }) => trust.standing(publicKey).reason ?? 'trusted';

/** What one key can sign: as an issuer or, given the ID of its promotion, as an admin. */
export function signing(identity, promotion) {
  const about =
    (kind, defaults) =>
    ({ publicKey }, fields) =>
      declare(identity, { kind, member: publicKey, ...defaults, ...fields }, promotion);
  return {
    certificate: about('certificate', { name: 'member', issuedAt: 1 }),
    reader: about('reader', { name: 'reader', issuedAt: 1 }),
    revocation: about('revocation'),
    cutoff: about('cutoff', { issuedAt: 1 }),
    roles: about('roles', { issuedAt: 1 }),
    promotion: about('promotion', { issuedAt: 1 }),
    demotion: about('demotion', { issuedAt: 2 }),
    departure: about('departure', { issuedAt: 1 }),
    reservation: (name, who, issuedAt = 1) =>
      declare(identity, { kind: 'reservation', name, for: who, issuedAt }, promotion),
  };
}
