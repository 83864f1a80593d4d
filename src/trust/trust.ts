import { EventEmitter } from 'node:events';
import { MINUTE, SECOND } from '../util/duration.js';
import { endOf, isAuthentic, subjectOf, type Certificate, type Credential, type Statement } from './credentials.js';
import type { TrustEntry } from './entry.js';
import type { Fleet } from './fleet.js';
import { keyMeant, labelOf } from './labels.js';
import { Ledger } from './ledger.js';
import { Retention } from './retention.js';
import type { Distrust, Standing } from './standing.js';
import { Verdicts } from './verdicts.js';

const SWEEP_EVERY = MINUTE;
/** How long what was learned waits for the rest of its batch. */
const LONGEST_PAUSE = 2 * SECOND;

interface TrustEvents {
  /** A key's standing or roles may be different. */
  change: [];
  learn: [credentials: Credential[]];
  drop: [statements: Statement[]];
  /** Successions were dropped, with the last statement about their keys. */
  forget: [successions: Credential[]];
  /** Credentials may matter now that did not before: the trust list has changed, or the clock has gone back. */
  list: [];
}

/** What is worked out on demand, and holds until the next change. */
interface Derived {
  standings: Map<string, Standing>;
  judgedAt: number;
  nextExpiry: number;
  current?: Credential[];
  isInFleet?: boolean;
}

const nothingDerived = (): Derived => ({ standings: new Map(), judgedAt: 0, nextExpiry: Infinity });

/** Decides whom a node trusts, from its own list and from the credentials that the list makes relevant. */
export class Trust extends EventEmitter<TrustEvents> {
  readonly ledger = new Ledger();
  readonly lineage = this.ledger.lineage;
  #entries = new Map<string, TrustEntry>();
  #verdicts!: Verdicts;
  #retention!: Retention;
  #derived = nothingDerived();
  /** Learned, and not yet acted on. */
  #batch?: { credentials: Credential[]; since: number };
  #sweptAt = -Infinity;

  constructor(
    readonly self: string,
    readonly now: () => number,
  ) {
    super();
    this.setMaxListeners(0);
    this.#findFleets();
  }

  get entries(): TrustEntry[] {
    return [...this.#entries.values()];
  }

  /** This node's own fleet, which may be empty, and then those whose issuers it accepts. */
  get fleets(): Fleet[] {
    return this.#verdicts.fleets;
  }

  /** The credentials to pass on: those that count and have not expired. */
  get current(): Credential[] {
    this.#applyExpiries();
    if (!this.#derived.current) {
      const current = this.#retention.current(this.now());
      this.#holdUntil(current.reduce((first, each) => Math.min(first, endOf(each)), Infinity));
      this.#derived.current = current;
    }
    return this.#derived.current;
  }

  /** Whether this node is an issuer or a member. It stays one when it is revoked or expires, until it leaves. */
  get isInFleet(): boolean {
    return (this.#derived.isInFleet ??= this.#retention.isInFleet());
  }

  setEntries(entries: TrustEntry[]): void {
    this.#entries = new Map(entries.map((entry) => [entry.publicKey, entry]));
    this.#changed();
    this.emit('list');
  }

  /** Applies expiries that have come due, and takes them back if the clock was wrong. */
  tick(): void {
    const now = this.now();
    this.#applyExpiries(now);
    if (this.#batch && Math.abs(now - this.#batch.since) > LONGEST_PAUSE) this.#finishBatch();
    if (this.#batch || Math.abs(now - this.#sweptAt) < SWEEP_EVERY) return;
    const wentBack = now < this.#sweptAt;
    this.#sweptAt = now;
    this.drop(this.#retention.spent(now));
    if (wentBack) this.emit('list');
  }

  trusts(key: string | undefined): boolean {
    return key !== undefined && this.standing(key).trusted;
  }

  /** Why a key is not trusted; undefined if it is. */
  distrustOf(key: string): Distrust | undefined {
    const standing = this.standing(key);
    return standing.trusted ? undefined : standing.reason;
  }

  /** Whether a key was once let in, as opposed to never. Such a peer is not remembered. */
  isRetired(key: string): boolean {
    return (this.distrustOf(key) ?? 'untrusted') !== 'untrusted';
  }

  /** Whether a key may read nothing, whatever strangers may. */
  isShutOut(key: string): boolean {
    const distrust = this.distrustOf(key);
    return distrust === 'blocked' || distrust === 'revoked';
  }

  standing(key: string): Standing {
    const known = this.#derived.standings.get(key);
    if (known) return known;
    const { standing, until } = this.#verdicts.judge(key, this.now());
    // Strangers are not cached: there can be any number of them.
    if (standing.trusted || standing.reason !== 'untrusted') this.#derived.standings.set(key, standing);
    this.#holdUntil(until);
    return standing;
  }

  /** Its roles in the fleets that this node accepts without a scope. */
  rolesOf(key: string): string[] {
    return this.#verdicts.rolesOf(key, this.now());
  }

  entryFor(key: string): TrustEntry | undefined {
    return this.#verdicts.entryFor(key);
  }

  /** A key's certificates, expired and revoked ones too, each with its fleet. */
  membershipsOf(key: string): { fleet: Fleet; certificate: Certificate }[] {
    return this.fleets.flatMap((fleet) =>
      fleet.seatOf(key).certificates.map((certificate) => ({ fleet, certificate })),
    );
  }

  labelOf(key: string): string | undefined {
    return labelOf(this, key);
  }

  /** The key that a person means by hex, a peer ID or a label. */
  resolve(text: string, source: string): string {
    return keyMeant(this, text, source);
  }

  chainOf(key: string): Credential[] {
    return this.#retention.chainOf(key);
  }

  /**
   * Takes in credentials from anyone, and keeps those that are new, concern a key we know, and are signed.
   * Returns false on meeting a forgery, and reads no further.
   * @param more whether others follow at once. A rotation voids what its batch then signs again, so it is acted on whole.
   */
  learn(offered: Credential[], more = false): boolean {
    const learned: Credential[] = [];
    const honest = this.#keepRelevant(offered, learned);
    if (learned.length > 0) {
      this.#batch ??= { credentials: [], since: 0 };
      this.#batch.since = this.now();
      for (const each of learned) this.#batch.credentials.push(each);
    }
    if (!more) this.#finishBatch();
    return honest;
  }

  /** Takes back credentials that this node checked and stored before. */
  restore(credentials: Iterable<Credential>): void {
    for (const credential of credentials) this.ledger.add(credential);
    this.#changed();
  }

  drop(statements: Statement[]): void {
    if (statements.length === 0) return;
    for (const statement of statements) this.ledger.delete(statement);
    this.#findFleets();
    const successions = [...new Set(statements.map(subjectOf))].flatMap((key) =>
      this.#retention.isOfLostFamily(key) ? this.ledger.deleteFamily(key) : [],
    );
    this.#changed();
    this.emit('drop', statements);
    this.emit('forget', successions);
  }

  /** One credential can make another relevant, so this goes on until nothing is added. */
  #keepRelevant(offered: Credential[], learned: Credential[]): boolean {
    const now = this.now();
    const waiting = new Set(offered);
    for (let before = -1; learned.length > before;) {
      before = learned.length;
      for (const credential of waiting) {
        const isNew = this.ledger.isNew(credential);
        if (isNew && !this.#retention.concernsUs(credential, now)) continue;
        waiting.delete(credential);
        if (!isNew || !this.ledger.hasRoomFor(credential)) continue;
        if (!isAuthentic(credential)) return false;
        this.ledger.add(credential);
        learned.push(credential);
        // These change which fleets, or which keys, this node knows.
        if (credential.kind === 'succession' || credential.kind === 'reservation') this.#findFleets();
      }
    }
    return true;
  }

  #finishBatch(): void {
    const learned = this.#batch?.credentials;
    this.#batch = undefined;
    if (!learned) return;
    this.#changed();
    this.emit('learn', learned);
  }

  #holdUntil(time: number): void {
    this.#derived.judgedAt = this.now();
    this.#derived.nextExpiry = Math.min(this.#derived.nextExpiry, time);
  }

  #applyExpiries(now = this.now()): void {
    if (now >= this.#derived.nextExpiry || now < this.#derived.judgedAt) this.#changed();
  }

  #findFleets(): void {
    this.#verdicts = new Verdicts(this.self, this.#entries, this.ledger);
    this.#retention = new Retention(this.self, this.ledger, this.#verdicts);
  }

  #changed(): void {
    this.#findFleets();
    this.#derived = nothingDerived();
    this.emit('change');
  }
}
