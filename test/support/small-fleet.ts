// The keys of a fleet with one admin, and a node's trust in it.
import { Identity } from '../../src/model/keys.js';
import { signing, trusting, verdict } from './credentials.js';

export const [issuer, admin, second, member, other, next, rival] = Array.from({ length: 7 }, Identity.generate);
export const [TERM, LATER_TERM] = ['a', 'b'].map((digit) => digit.repeat(32));
export const [byIssuer, byAdmin] = [signing(issuer), signing(admin, TERM)];

export function fleetWith(credentials, now) {
  const trust = trusting([[issuer, { issuer: true }]], now);
  expect(trust.learn([byIssuer.certificate(admin), byIssuer.promotion(admin, { id: TERM }), ...credentials])).toBe(
    true,
  );
  return trust;
}
export const verdicts = (trust, ...keys) => keys.map((each) => verdict(trust, each));
export const whyNot = (trust, { publicKey }, name) => trust.standing(publicKey).whyNot?.({ name, tags: [] });
