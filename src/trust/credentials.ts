/** The three kinds of signed statement from which trust is derived. */
import * as v from 'valibot';
import { isStrongKey, verifyOne, type Identity } from '../model/keys.js';
import { Key, Signature, Tags, Time } from '../model/fields.js';
import { encode, sign, signedBytes } from '../model/signing.js';

/** A member chooses its name, so it is kept too short to be a key, and may not be a node's label for itself. */
export const MEMBER_NAME = /^(?!self$)[A-Za-z0-9][\w.-]{0,47}$/;

/** Makes a key a member of the issuer's fleet. */
const CertificateSchema = v.strictObject({
  kind: v.literal('certificate'),
  issuer: Key,
  member: Key,
  name: v.pipe(v.string(), v.regex(MEMBER_NAME)),
  issuedAt: Time,
  expiresAt: v.optional(Time),
  tags: v.optional(Tags),
  signature: Signature,
});

/** Ends a key's membership for good. */
const RevocationSchema = v.strictObject({
  kind: v.literal('revocation'),
  issuer: Key,
  member: Key,
  signature: Signature,
});

/** Retires a key in favour of another. The new key signs too, or anyone could pass a block on to an innocent key. */
const SuccessionSchema = v.strictObject({
  kind: v.literal('succession'),
  from: Key,
  to: Key,
  acceptance: Signature,
  signature: Signature,
});

export const CredentialSchema = v.variant('kind', [CertificateSchema, RevocationSchema, SuccessionSchema]);

export type Certificate = v.InferOutput<typeof CertificateSchema>;
export type Revocation = v.InferOutput<typeof RevocationSchema>;
export type Succession = v.InferOutput<typeof SuccessionSchema>;
export type Credential = Certificate | Revocation | Succession;

export type MembershipTerms = Pick<Certificate, 'member' | 'name' | 'issuedAt' | 'expiresAt' | 'tags'>;

export function certify(issuer: Identity, { member, name, issuedAt, expiresAt, tags }: MembershipTerms): Certificate {
  return sign(issuer, { kind: 'certificate', issuer: issuer.publicKey, member, name, issuedAt, expiresAt, tags })
    .record;
}

export function revoke(issuer: Identity, member: string): Revocation {
  return sign(issuer, { kind: 'revocation', issuer: issuer.publicKey, member }).record;
}

const acceptanceOf = (from: string, to: string): Buffer => signedBytes(from + to, 'acceptance');

export function succeed(old: Identity, next: Identity): Succession {
  const [from, to] = [old.publicKey, next.publicKey];
  return sign(old, { kind: 'succession', from, to, acceptance: next.sign(acceptanceOf(from, to)) }).record;
}

export function isAuthentic(credential: Credential): boolean {
  if (credential.kind !== 'succession') {
    return verifyOne(encode(credential, credential.issuer, credential.kind)) && isStrongKey(credential.member);
  }
  const { from, to, acceptance } = credential;
  return (
    from !== to &&
    verifyOne(encode(credential, from, credential.kind)) &&
    verifyOne({ publicKey: to, message: acceptanceOf(from, to), signature: acceptance })
  );
}

/** Of two credentials with one ID, only one is kept. */
export function credentialId(credential: Credential): string {
  return credential.kind === 'succession'
    ? `succession/${credential.from}/${credential.to}`
    : `${credential.kind}/${credential.issuer}/${credential.member}`;
}
