/** The signed statements from which trust is derived. docs/protocol.md specifies them. */
import * as v from 'valibot';
import { Id, Key, Signature, Tags, Time } from '../model/fields.js';
import { isStrongKey, verifyOne, type Identity } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import { encode, sign, signedBytes } from '../model/signing.js';

/** A member chooses its name, so it is kept too short to be a key, and may not be a node's label for itself. */
export const MEMBER_NAME = /^(?!self$)[A-Za-z0-9][\w.-]{0,47}$/;
export const ROLE = /^[a-z0-9][a-z0-9_.-]{0,47}$/;
export const MOST_ROLES = 32;
export const MOST_HOLDERS = 64;
/** Besides its tags, which have limits of their own. */
const MOST_BYTES = 8192;

const Name = v.pipe(v.string(), v.regex(MEMBER_NAME));
/** `issuer` is the signer. With `promotion` it signs as an admin, in the fleet that gave it that promotion. */
const signed = { issuer: Key, promotion: v.optional(Id), signature: Signature };
const dated = { ...signed, issuedAt: Time, expiresAt: v.optional(Time) };
const terms = { ...dated, member: Key, name: Name, tags: v.optional(Tags) };

const SCHEMAS = {
  /** Makes a key a member. */
  certificate: v.object({ kind: v.literal('certificate'), ...terms }),
  /** Makes a key a member that offers nothing. A kind of its own, so that a node that does not know it refuses the key. */
  reader: v.object({ kind: v.literal('reader'), ...terms, pass: v.optional(v.boolean()) }),
  /** Ends a key's membership for good. */
  revocation: v.object({ kind: v.literal('revocation'), ...signed, member: Key }),
  /** Voids a member's earlier certificates, which could otherwise return once a shorter one has expired and gone. */
  cutoff: v.object({ kind: v.literal('cutoff'), ...dated, member: Key }),
  roles: v.object({
    kind: v.literal('roles'),
    ...dated,
    member: Key,
    roles: v.pipe(v.array(v.pipe(v.string(), v.regex(ROLE))), v.maxLength(MOST_ROLES)),
  }),
  promotion: v.object({ kind: v.literal('promotion'), ...dated, member: Key, id: Id }),
  demotion: v.object({ kind: v.literal('demotion'), ...dated, member: Key }),
  /** Keeps a name for some keys and roles. With none, it releases the name. */
  reservation: v.object({
    kind: v.literal('reservation'),
    ...dated,
    name: v.pipe(v.string(), v.maxLength(LIMITS.name)),
    for: v.pipe(v.array(v.pipe(v.string(), v.maxLength(64))), v.maxLength(MOST_HOLDERS)),
  }),
  /** Says that a key is the issuer of a fleet, and what it is called. */
  charter: v.object({ kind: v.literal('charter'), ...dated, name: Name }),
  /** A member gives up its certificate of that date. */
  departure: v.object({ kind: v.literal('departure'), ...dated, member: Key }),
  /** Retires a key in favour of another. The new key signs too, or anyone could pass a block on to an innocent key. */
  succession: v.object({
    kind: v.literal('succession'),
    from: Key,
    to: Key,
    acceptance: Signature,
    signature: Signature,
  }),
};

const CredentialSchema = v.variant('kind', Object.values(SCHEMAS));

type Kinds = { [Kind in keyof typeof SCHEMAS]: v.InferOutput<(typeof SCHEMAS)[Kind]> };
export type Credential = Kinds[keyof Kinds];
export type Succession = Kinds['succession'];
/** What is said within a fleet. */
export type Statement = Exclude<Credential, Succession>;
export type StatementOf<Kind extends Statement['kind']> = Kinds[Kind];
export type Certificate = StatementOf<'certificate' | 'reader'>;

type Without<T, Field extends PropertyKey> = T extends unknown ? Omit<T, Field> : never;
/** A statement that has yet to be signed. */
export type Draft = Without<Statement, keyof typeof signed>;

/** Whether a value is of a known kind and well formed. It is kept as received, since unknown fields are signed. */
export function isCredential(value: unknown): value is Credential {
  if (!v.is(CredentialSchema, value)) return false;
  try {
    return JSON.stringify(isCertificate(value) ? { ...value, tags: [] } : value).length <= MOST_BYTES;
  } catch {
    // Nested too deeply to serialise.
    return false;
  }
}

export function isCertificate(credential: Credential | Draft): credential is Certificate {
  return credential.kind === 'certificate' || credential.kind === 'reader';
}

/** Signs as an issuer or, with the ID of a promotion, as an admin. */
export function declare(signer: Identity, draft: Draft, promotion?: string): Statement {
  const unsigned = { ...draft, issuer: signer.publicKey, promotion };
  // Through JSON, so that it has no undefined fields and is just what its receivers get.
  return JSON.parse(sign(signer, unsigned).bytes.toString()) as Statement;
}

/** What a statement says, for another key to sign. Fields that this version cannot vouch for are left out. */
export function draftOf(statement: Statement): Draft {
  const { issuer: _, promotion: __, signature: ___, ...draft } = v.parse(SCHEMAS[statement.kind], statement);
  return draft;
}

const acceptanceOf = (from: string, to: string): Buffer => signedBytes(from + to, 'acceptance');

export function succeed(old: Identity, next: Identity): Succession {
  const [from, to] = [old.publicKey, next.publicKey];
  return sign(old, { kind: 'succession', from, to, acceptance: next.sign(acceptanceOf(from, to)) }).record;
}

export function isAuthentic(credential: Credential): boolean {
  if (credential.kind !== 'succession') {
    const isSigned = verifyOne(encode(credential, credential.issuer, credential.kind));
    return isSigned && (!('member' in SCHEMAS[credential.kind].entries) || isStrongKey(subjectOf(credential)));
  }
  const { from, to, acceptance } = credential;
  return (
    from !== to &&
    verifyOne(encode(credential, from, credential.kind)) &&
    verifyOne({ publicKey: to, message: acceptanceOf(from, to), signature: acceptance })
  );
}

/** The subject of the statements that are about a whole fleet. */
export const WHOLE_FLEET = '';

/** The key that a statement is about. */
export function subjectOf(statement: Statement): string {
  return statement.kind === 'reservation' || statement.kind === 'charter' ? WHOLE_FLEET : statement.member;
}

/**
 * Of two credentials with one ID, only one is kept. What an admin signs replaces nothing, so that the issuer can go back
 * to what a stolen key overwrote. Its ID is from the second half of the signature, since a signer can choose the first.
 */
export function credentialId(credential: Credential): string {
  if (credential.kind === 'succession') return `succession/${credential.from}/${credential.to}`;
  const { kind, issuer, promotion, signature } = credential;
  if (promotion) return `${kind}/${issuer}/${signature.slice(64, 96)}`;
  if (kind === 'departure') return `${kind}/${issuer}/${credential.issuedAt}`;
  return `${kind}/${issuer}/${kind === 'reservation' ? credential.name : subjectOf(credential)}`;
}

export function isDated(credential: Credential): credential is Exclude<Statement, { kind: 'revocation' }> {
  return credential.kind !== 'succession' && credential.kind !== 'revocation';
}

export function endOf(credential: Credential): number {
  return (isDated(credential) ? credential.expiresAt : undefined) ?? Infinity;
}

/** The one issued last. The signature breaks a tie, so that every node picks the same. */
export function latest<T extends { issuedAt: number; signature: string }>(statements: T[]): T | undefined {
  const isLater = (a: T, b: T): boolean =>
    a.issuedAt === b.issuedAt ? a.signature > b.signature : a.issuedAt > b.issuedAt;
  return statements.reduce<T | undefined>((best, each) => (!best || isLater(each, best) ? each : best), undefined);
}
