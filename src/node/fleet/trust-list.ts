import { unwatchFile, watchFile } from 'node:fs';
import pLimit from 'p-limit';
import * as v from 'valibot';
import { readTrustFile, writeTrustFile } from '../../home/trust-file.js';
import { LeylineError, invalid, messageOf } from '../../util/errors.js';
import type { Log } from '../../util/log.js';
import { Flag, duration, fields } from '../../util/schema.js';
import { quote } from '../../util/text.js';
import { Label, Scope, type TrustEntry } from '../../trust/entry.js';
import type { Trust } from '../../trust/trust.js';

/** Each look wakes two threads, and costs an idle node about as much as a ping. */
const POLL_MS = 1000;

/** The terms of an allow. Those left out stay as they were, so that adding a label never widens a scope. */
export type AllowTerms = Omit<TrustEntry, 'publicKey' | 'action'>;

export const AllowOptionsSchema: v.GenericSchema<unknown, AllowTerms> = v.pipe(
  fields({
    label: v.optional(Label),
    tags: v.optional(Scope),
    expires: v.optional(duration(1)),
    issuer: v.optional(Flag),
  }),
  v.transform(({ expires, ...terms }) => ({ ...terms, expiresAt: expires && Date.now() + expires })),
);

/** An entry as it is shown: under the key that it now stands for. */
export type ListedEntry = TrustEntry & { rotatedFrom?: string };

/** Keeps a node's trust list and `trust.json` the same, whichever of them is changed. */
export class TrustList {
  /** Why the file is not in force, while it is not. */
  problem?: string;
  readonly #inTurn = pLimit(1);
  readonly #onEdit = (): void => void this.reload();
  #thisRunOnly: string[] = [];

  constructor(
    private readonly trust: Trust,
    private readonly path: string | undefined,
    private readonly log: Log,
  ) {}

  async load(): Promise<void> {
    const entries = this.path ? await readTrustFile(this.path) : this.trust.entries;
    const extra = this.#thisRunOnly.map((publicKey): TrustEntry => ({ publicKey, action: 'allow' }));
    const all = [...extra.filter((each) => !entries.some(({ publicKey }) => publicKey === each.publicKey)), ...entries];
    if (JSON.stringify(all) !== JSON.stringify(this.trust.entries)) this.trust.setEntries(all);
    this.problem = undefined;
  }

  /** Keeps the last good list if the file is bad. */
  reload(): Promise<void> {
    return this.#inTurn(() => this.load()).catch((error: unknown) => {
      this.problem = messageOf(error);
      this.log('error', 'keeping the last good trust list', { error: this.problem });
    });
  }

  watch(): void {
    if (!this.path) return;
    watchFile(this.path, { interval: POLL_MS, persistent: false }, this.#onEdit);
    // It may have been edited while the node was starting.
    this.#onEdit();
  }

  async close(): Promise<void> {
    if (this.path) unwatchFile(this.path, this.#onEdit);
    await this.#inTurn(() => undefined);
  }

  list(entries = this.trust.entries): ListedEntry[] {
    return entries.map((entry) => {
      const publicKey = this.trust.lineage.current(entry.publicKey);
      return publicKey === entry.publicKey ? entry : { ...entry, publicKey, rotatedFrom: entry.publicKey };
    });
  }

  /** Accepts keys without writing the file. An entry in the file still decides for its key. */
  async allowForThisRun(texts: string[]): Promise<string[]> {
    this.#thisRunOnly = texts.map((text) => this.trust.resolve(text, '--trust'));
    this.#thisRunOnly.forEach((key) => this.refuseIfBlocked(key));
    await this.load();
    return this.#thisRunOnly;
  }

  allow(texts: string[], terms: AllowTerms): Promise<ListedEntry[]> {
    if (terms.label && texts.length > 1) throw invalid('--label names one key, but several were given');
    return this.#edit(texts, (publicKey, old) => {
      this.refuseIfBlocked(publicKey);
      if (this.trust.distrustOf(publicKey) === 'revoked' && !terms.issuer)
        throw new LeylineError(
          'conflict',
          `${publicKey} was revoked, and a revocation beats an allow`,
          'Its host can join again under a new key: leyline keys gen --force',
        );
      const namesake = this.trust.entries.find((entry) => terms.label && entry.label === terms.label && entry !== old);
      if (namesake) throw invalid(`--label ${quote(terms.label!)} already belongs to ${namesake.publicKey}`);
      const lapsed = (old?.expiresAt ?? Infinity) <= Date.now();
      const given = Object.fromEntries(Object.entries(terms).filter(([, value]) => value !== undefined));
      return { ...old, ...(lapsed && { expiresAt: undefined }), ...given, publicKey, action: 'allow' };
    });
  }

  block(texts: string[]): Promise<ListedEntry[]> {
    // Blocking the key that the entry names covers every successor, including any that we have not heard of.
    return this.#edit(texts, (key, old) => {
      // In a conflict, that would also cover the rival successor.
      const entry =
        old && this.trust.lineage.current(old.publicKey) === key
          ? old
          : this.trust.entries.find(({ publicKey }) => publicKey === key);
      return { publicKey: entry?.publicKey ?? key, action: 'block', label: entry?.label };
    });
  }

  remove(texts: string[]): Promise<ListedEntry[]> {
    return this.#edit(texts, (publicKey, old) => {
      if (old) return undefined;
      const hint = this.trust.trusts(publicKey)
        ? `It is trusted as a member of a fleet. To refuse it: leyline trust block ${publicKey}`
        : 'See the list with: leyline trust list';
      throw new LeylineError('not-found', `${publicKey} is not in the trust list`, hint);
    });
  }

  refuseIfBlocked(key: string): void {
    if (this.trust.distrustOf(key) !== 'blocked') return;
    throw new LeylineError(
      'conflict',
      `${key} is blocked, and a block beats an allow`,
      `Lift the block first: leyline trust remove ${key}`,
    );
  }

  /** Replaces or removes the entry of each key, all or none. Resolves to the new entries, or the removed ones. */
  #edit(
    texts: string[],
    change: (key: string, old: TrustEntry | undefined) => TrustEntry | undefined,
  ): Promise<ListedEntry[]> {
    return this.#inTurn(async () => {
      // An edit made by hand a moment ago must not be written over.
      await this.load();
      const entries = new Map(this.trust.entries.map((entry) => [entry.publicKey, entry]));
      const touched = [...new Set(texts.map((text) => this.trust.resolve(text, 'KEY')))].map((key) => {
        const old = this.trust.entryFor(key);
        const entry = change(key, old);
        if (key === this.trust.self && entry?.action === 'block')
          throw invalid(`${key} is this node's own key, which it always trusts`);
        // After a conflict, the entry of the key that forked stays, and keeps refusing the other successor.
        if (old && (!entry || this.trust.lineage.current(old.publicKey) === key || old.publicKey === key))
          entries.delete(old.publicKey);
        else if (old && entry?.label === old.label) entries.set(old.publicKey, { ...old, label: undefined });
        if (entry) entries.set(entry.publicKey, entry);
        return entry ?? old!;
      });
      if (this.path) await writeTrustFile(this.path, [...entries.values()]);
      this.trust.setEntries([...entries.values()]);
      return this.list(touched);
    });
  }
}
