import { credentialId, isDated, latest, subjectOf, type Credential, type Statement } from './credentials.js';
import { Lineage } from './lineage.js';

/** What one admin can make a node hold. Nobody but the issuer can stop an admin, so it may have to last for a while. */
const ADMIN_BYTES = 32 * 2 ** 20;

/** The credentials that a node holds, and ways to find them. It does not judge them. */
export class Ledger {
  readonly lineage = new Lineage();
  readonly #byId = new Map<string, Credential>();
  /** By subject. They are apart, so that however much an admin signs, it takes no longer to see who is an admin. */
  readonly #direct = new Map<string, Set<Statement>>();
  readonly #byAdmins = new Map<string, Set<Statement>>();
  readonly #bytesByPromotion = new Map<string, number>();

  get all(): IterableIterator<Credential> {
    return this.#byId.values();
  }

  /** Every key that a statement is about. */
  get subjects(): string[] {
    return [...new Set([...this.#direct.keys(), ...this.#byAdmins.keys()])].filter(Boolean);
  }

  /** The statements about a key and those that it succeeded. */
  about(key: string): Statement[] {
    return [...this.directlyAbout(key), ...this.#find(this.#byAdmins, key)];
  }

  /** Those among them that no admin signed. */
  directlyAbout(key: string): Statement[] {
    return this.#find(this.#direct, key);
  }

  /** The successions that lead to a key, the earliest first. */
  successionsTo(key: string): Credential[] {
    return this.#successionsInto(this.lineage.ancestors(key)).reverse();
  }

  /** Whether any statement is about this very key. */
  mentions(key: string): boolean {
    return this.#direct.has(key) || this.#byAdmins.has(key);
  }

  isNew(credential: Credential): boolean {
    const held = this.#byId.get(credentialId(credential));
    if (!held) return true;
    // Any member can sign a departure, and could otherwise have every node store one after another.
    if (held.kind === 'departure') return false;
    return isDated(held) && isDated(credential) && latest([held, credential]) !== held;
  }

  hasRoomFor(credential: Credential): boolean {
    if (credential.kind === 'succession') return this.lineage.hasRoomFor(credential);
    return (this.#bytesByPromotion.get(credential.promotion ?? '') ?? 0) < ADMIN_BYTES;
  }

  add(credential: Credential): void {
    const id = credentialId(credential);
    const held = this.#byId.get(id);
    if (held && held.kind !== 'succession') this.delete(held);
    this.#byId.set(id, credential);
    if (credential.kind === 'succession') return this.lineage.add(credential);
    const [index, subject] = [this.#indexOf(credential), subjectOf(credential)];
    index.getOrInsertComputed(subject, () => new Set()).add(credential);
    this.#charge(credential, 1);
  }

  delete(statement: Statement): void {
    const others = this.#indexOf(statement).get(subjectOf(statement));
    if (!others?.delete(statement)) return;
    if (others.size === 0) this.#indexOf(statement).delete(subjectOf(statement));
    this.#byId.delete(credentialId(statement));
    this.#charge(statement, -1);
  }

  /** Deletes the successions of a key's whole family, and returns them. */
  deleteFamily(key: string): Credential[] {
    const successions = this.#successionsInto(this.lineage.family(key));
    for (const each of successions) this.#byId.delete(credentialId(each));
    this.lineage.forget(key);
    return successions;
  }

  #successionsInto(keys: string[]): Credential[] {
    return keys.flatMap((to) =>
      this.lineage.predecessors(to).map((from) => this.#byId.get(`succession/${from}/${to}`)!),
    );
  }

  #indexOf({ promotion }: Statement): Map<string, Set<Statement>> {
    return promotion ? this.#byAdmins : this.#direct;
  }

  #find(index: Map<string, Set<Statement>>, key: string): Statement[] {
    return this.lineage.ancestors(key).flatMap((each) => [...(index.get(each) ?? [])]);
  }

  #charge(statement: Statement, sign: 1 | -1): void {
    const { promotion } = statement;
    if (!promotion) return;
    const before = this.#bytesByPromotion.get(promotion) ?? 0;
    this.#bytesByPromotion.set(promotion, before + sign * JSON.stringify(statement).length);
  }
}
