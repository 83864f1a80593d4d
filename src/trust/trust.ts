import { EventEmitter } from 'node:events';
import { credentialId, isAuthentic, type Certificate, type Credential } from './credentials.js';
import { invalid } from '../util/errors.js';
import { isStrongKey, spelledKey } from '../model/keys.js';
import { Lineage } from './lineage.js';
import { nearMiss } from '../util/near-miss.js';
import { anyTagTest } from '../model/tags.js';
import { THIS_NODE, quote } from '../util/text.js';
import type { TrustEntry } from './entry.js';

export const DISTRUSTS = ['untrusted', 'blocked', 'trust-expired', 'revoked', 'rotated', 'key-conflict'] as const;
export type Distrust = (typeof DISTRUSTS)[number];

/** Tag scopes that must all hold, until a time. */
interface Grant {
  scopes: string[][];
  until: number;
}

/** What a node's trust comes to for one key. */
export type Standing = { trusted: true; grants: Grant[] } | { trusted: false; reason: Distrust };

const UNLIMITED: Standing = { trusted: true, grants: [{ scopes: [], until: Infinity }] };
const refuse = (reason: Distrust): Standing => ({ trusted: false, reason });

function grantOf(...limits: Pick<TrustEntry, 'tags' | 'expiresAt'>[]): Grant {
  return {
    scopes: limits.flatMap(({ tags }) => (tags ? [tags] : [])),
    until: Math.min(...limits.map(({ expiresAt }) => expiresAt ?? Infinity)),
  };
}

/** A scope admits a service only if it has tags and all of them are in scope. Undefined where there is no scope. */
export function scopeTest(standing: Standing): ((tags: readonly string[]) => boolean) | undefined {
  if (!standing.trusted || standing.grants.some(({ scopes }) => scopes.length === 0)) return undefined;
  const grants = standing.grants.map(({ scopes }) => scopes.map(anyTagTest));
  return (tags) => tags.length > 0 && grants.some((scopes) => scopes.every((inScope) => tags.every(inScope)));
}

/** Says why a scope, if there is one, does not admit a service's tags. */
export function scopeFault(scope: string[] | undefined): (tags: readonly string[]) => string | undefined {
  if (!scope) return () => undefined;
  const inScope = anyTagTest(scope);
  const named = `the scope ${quote(scope.join())}`;
  return (tags) => {
    const outside = tags.find((tag) => !inScope(tag));
    if (outside !== undefined) return `its tag ${quote(outside)} is outside ${named}`;
    return tags.length === 0 ? `it needs a tag in ${named}` : undefined;
  };
}

/** Decides whom a node trusts, from its own list and from the credentials that the list makes relevant. */
export class Trust extends EventEmitter<{ change: []; learn: [credentials: Credential[]]; list: [] }> {
  readonly lineage = new Lineage();
  readonly credentials = new Map<string, Credential>();
  #entries = new Map<string, TrustEntry>();
  readonly #certificates = new Map<string, Map<string, Certificate>>();
  readonly #standings = new Map<string, Standing>();
  #nextExpiry = Infinity;
  #judgedAt = 0;

  constructor(
    readonly self: string,
    private readonly now: () => number,
  ) {
    super();
  }

  get entries(): TrustEntry[] {
    return [...this.#entries.values()];
  }

  setEntries(entries: TrustEntry[]): void {
    this.#entries = new Map(entries.map((entry) => [entry.publicKey, entry]));
    this.#changed();
    this.emit('list');
  }

  /** Applies expiries that have come due, and takes them back if the clock was wrong. */
  tick(): void {
    const now = this.now();
    if (now >= this.#nextExpiry || now < this.#judgedAt) this.#changed();
  }

  trusts(key: string | undefined): boolean {
    return key !== undefined && this.standing(key).trusted;
  }

  /** Why a key is not trusted; undefined if it is. */
  distrustOf(key: string): Distrust | undefined {
    const standing = this.standing(key);
    return standing.trusted ? undefined : standing.reason;
  }

  /** Whether a key was shut out, as opposed to never let in. Such a peer is not remembered. */
  isRetired(key: string): boolean {
    return (this.distrustOf(key) ?? 'untrusted') !== 'untrusted';
  }

  standing(key: string): Standing {
    if (key === this.self) return UNLIMITED;
    let standing = this.#standings.get(key);
    if (!standing) {
      standing = this.#judge(key);
      // Strangers are not cached: there can be any number of them.
      if (standing.trusted) this.#standings.set(key, standing);
    }
    return standing;
  }

  /** The entry that speaks for a key: its own, or that of the nearest key it succeeded. */
  entryFor(key: string): TrustEntry | undefined {
    return this.#entries.get(this.lineage.ancestors(key).find((each) => this.#entries.has(each)) ?? key);
  }

  /** The certificates of a key and of those it succeeded, whoever issued them. */
  certificatesOf(key: string): Certificate[] {
    return this.lineage.ancestors(key).flatMap((each) => [...(this.#certificates.get(each)?.values() ?? [])]);
  }

  /** A revocation outlasts the rotation of both keys. */
  isRevoked(issuer: string, key: string): boolean {
    const members = this.lineage.ancestors(key);
    return this.lineage
      .ancestors(issuer)
      .some((by) => members.some((member) => this.credentials.has(`revocation/${by}/${member}`)));
  }

  /** Whether any fleet that the key belonged to has revoked it. */
  wasRevoked(key: string): boolean {
    return this.certificatesOf(key).some(({ issuer }) => this.isRevoked(issuer, key));
  }

  /** A local label, or else the name under which a key that is trusted joined. */
  labelOf(key: string): string | undefined {
    if (key === this.self) return THIS_NODE;
    return this.entryFor(key)?.label ?? this.certificatesOf(key).find(({ issuer }) => this.#issuerLimits(issuer))?.name;
  }

  /** The key that a person means by hex, a peer ID or a label. */
  resolve(text: string, source: string): string {
    const spelled = spelledKey(text.trim());
    if (spelled && !isStrongKey(spelled)) throw invalid(`${source}: ${quote(text)} is not a usable Ed25519 key`);
    if (spelled || text === THIS_NODE) return spelled ?? this.self;
    const labelled = this.entries.find(({ label }) => label === text.normalize('NFC'));
    const keys = labelled
      ? [labelled.publicKey]
      : [...this.#certificates.keys()].filter((key) => this.labelOf(key) === text);
    // A revoked member's name passes to whoever takes it next.
    const current = [...new Set(keys.map((each) => this.lineage.current(each)))];
    const [key, other] = current.some((each) => this.trusts(each))
      ? current.filter((each) => this.trusts(each))
      : current;
    if (other) throw invalid(`${source}: more than one member is called ${quote(text)}`, 'Give its key instead.');
    if (key) return key;
    const labels = [...this.#entries.keys(), ...this.#certificates.keys()].flatMap((each) => this.labelOf(each) ?? []);
    const meant = nearMiss(text, labels);
    throw invalid(
      `${source}: ${quote(text)} is not a public key (64 hex digits), a peer ID or a known label`,
      meant ? `Did you mean ${quote(meant)}?` : 'A node prints its key with: leyline keys show',
    );
  }

  /** What shows a peer who this key is: its certificates and any revocations, with the successions behind them. */
  chainOf(key: string): Credential[] {
    const own = this.lineage.ancestors(key);
    const keys = new Set([...own, ...this.certificatesOf(key).flatMap(({ issuer }) => this.lineage.ancestors(issuer))]);
    return [...this.credentials.values()].filter((each) =>
      each.kind === 'succession' ? keys.has(each.to) : own.includes(each.member),
    );
  }

  /**
   * Takes in credentials from anyone, and keeps those that are new, concern a key we know, and are signed.
   * Returns false on meeting a forgery, and reads no further.
   */
  learn(offered: Credential[]): boolean {
    const learned: Credential[] = [];
    let honest = true;
    // A succession can make a certificate relevant and the other way round, so go on until nothing is added.
    for (let waiting = offered, before = -1; learned.length > before;) {
      before = learned.length;
      waiting = waiting.filter((credential) => {
        if (!honest || !this.#isNew(credential)) return false;
        if (!this.#concernsUs(credential)) return true;
        honest = isAuthentic(credential);
        if (!honest) return false;
        this.#keep(credential);
        learned.push(credential);
        return false;
      });
    }
    if (learned.length > 0) {
      this.#changed();
      this.emit('learn', learned);
    }
    return honest;
  }

  /** Takes back credentials that this node checked and stored before. */
  restore(credentials: Iterable<Credential>): void {
    for (const credential of credentials) this.#keep(credential);
    this.#changed();
  }

  #isNew(credential: Credential): boolean {
    const held = this.credentials.get(credentialId(credential));
    return !held || (held.kind === 'certificate' && held.issuedAt < (credential as Certificate).issuedAt);
  }

  #concernsUs(credential: Credential): boolean {
    if (credential.kind !== 'succession') return this.#issuerLimits(credential.issuer) !== undefined;
    const { from } = credential;
    const known =
      this.lineage.family(from).includes(this.self) || this.entryFor(from) || this.certificatesOf(from).length > 0;
    return Boolean(known) && this.lineage.hasRoomFor(credential);
  }

  #keep(credential: Credential): void {
    this.credentials.set(credentialId(credential), credential);
    if (credential.kind === 'succession') this.lineage.add(credential);
    if (credential.kind !== 'certificate') return;
    const byIssuer = this.#certificates.get(credential.member) ?? new Map<string, Certificate>();
    this.#certificates.set(credential.member, byIssuer.set(credential.issuer, credential));
  }

  /** The limits on an issuer's members, or undefined if the key may not certify. A node is its own fleet's issuer. */
  #issuerLimits(key: string): Pick<TrustEntry, 'tags' | 'expiresAt'> | undefined {
    if (key === this.self) return {};
    const entry = this.entryFor(key);
    return entry?.issuer && !this.#barred(key, entry.publicKey) ? entry : undefined;
  }

  /** Why a key cannot inherit what was granted to `origin`, which is the key itself or one it succeeded. */
  #barred(key: string, origin: string): Distrust | undefined {
    const ancestors = this.lineage.ancestors(key);
    if (ancestors.some((each) => this.#entries.get(each)?.action === 'block')) return 'blocked';
    const inherited = ancestors.slice(0, ancestors.indexOf(origin) + 1);
    if (inherited.some((each) => this.lineage.successors(each).length > 1)) return 'key-conflict';
    return this.lineage.successors(key).length > 0 ? 'rotated' : undefined;
  }

  #judge(key: string): Standing {
    // An entry decides alone, so that allowing a member with a scope narrows it.
    const entry = this.entryFor(key);
    if (entry) {
      const barred = this.#barred(key, entry.publicKey);
      return barred ? refuse(barred) : this.#unexpired([grantOf(entry)]);
    }
    let reason: Distrust = 'untrusted';
    const grants: Grant[] = [];
    for (const certificate of this.certificatesOf(key)) {
      const limits = this.#issuerLimits(certificate.issuer);
      const revoked = this.isRevoked(this.lineage.current(certificate.issuer), key);
      const barred = revoked ? 'revoked' : this.#barred(key, certificate.member);
      if (barred) reason = barred;
      else if (limits) grants.push(grantOf(limits, certificate));
    }
    return grants.length > 0 ? this.#unexpired(grants) : refuse(reason);
  }

  #unexpired(all: Grant[]): Standing {
    this.#judgedAt = this.now();
    const grants = all.filter(({ until }) => until > this.#judgedAt);
    this.#nextExpiry = Math.min(this.#nextExpiry, ...grants.map(({ until }) => until));
    return grants.length > 0 ? { trusted: true, grants } : refuse('trust-expired');
  }

  #changed(): void {
    this.#standings.clear();
    this.#nextExpiry = Infinity;
    this.#judgedAt = 0;
    this.emit('change');
  }
}
