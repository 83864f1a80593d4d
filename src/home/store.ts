import pLimit from 'p-limit';
import type { Credential } from '../trust/credentials.js';
import { StoppingError, messageOf } from '../util/errors.js';
import type { Log } from '../util/log.js';
import type { Presence } from '../model/records.js';
import type { Service } from '../model/service.js';
import { inSlices } from '../util/slices.js';
import type { Change } from './journal-lines.js';
import { Journal } from './journal.js';

export interface StoredRegistration {
  id: string;
  service: Service;
  /** The reason given, which may be empty, while the service is drained. */
  drained?: string;
  /** When the drain began. */
  drainedAt?: number;
}

export interface StoredInvite {
  expiresAt: number;
  uses: number;
  valid?: number;
  tags?: string[];
  roles?: string[];
  readOnly?: boolean;
  /** The issuer of the fleet that it is for, if this node made it as an admin. */
  fleet?: string;
  /** In format 1, the keys that had redeemed it, which `uses` still included. */
  usedBy?: string[];
}

export interface StoredPeer {
  addresses: string[];
  lastSeen: number;
}

export interface StoredTombstone {
  version: number;
  until: number;
  /** The signed withdrawal, as JSON. */
  withdrawal?: string;
}

export interface StoredRestart {
  backBy: number;
  /** The IDs of the services that were not saved, which their commands will ask for again. */
  leases: string[];
  /** The IDs of the services that were advertised on passing checks. */
  passing: string[];
}

/** What a home keeps in `state/journal`. A change to these shapes is a change of storage format. */
interface Tables {
  /** By `registrationKey`. */
  registrations: StoredRegistration;
  /** By the hash of the secret. */
  invites: StoredInvite;
  /** By member: the hash of the invite that it last redeemed, so that a repeated join does not count twice. */
  redemptions: string;
  /** By `credentialId`: when an issuer first heard of something that one of its admins signed. */
  heard: number;
  /** By `credentialId`. */
  credentials: Credential;
  /** By key. */
  peers: StoredPeer;
  presences: Presence;
  /** Tombstones, by `provider/id`. */
  guards: StoredTombstone;
  /** `latest`: the node's clock at its last change, so that dates rise across a restart. */
  clock: number;
  /** `last`: there while peers have been asked to keep the services of a node that has stopped. */
  restart: StoredRestart;
}

export type StoreChange = { [T in keyof Tables]: [table: T, key: string, value?: Tables[T]] }[keyof Tables];

const COMPACT_ABOVE_BYTES = 256 * 1024;
const RETRY_MS = 2000;

/** A node's state: tables in memory, backed by a journal if the node has a home and holds its lock. */
export class Store {
  readonly #tables = new Map<string, Map<string, unknown>>();
  readonly #inTurn = pLimit(1);
  readonly #noted = new Map<string, StoreChange>();
  #journal?: Journal;
  #changesInFile = 0;
  #compactAbove = COMPACT_ABOVE_BYTES;
  #retry?: NodeJS.Timeout;
  #flushQueued = false;
  #closed = false;

  constructor(private readonly log: Log) {}

  /** Without `writable`, later changes stay in memory. */
  async load(path: string, writable: boolean): Promise<void> {
    const journal = new Journal(path);
    await journal.replay((change) => this.#apply(change));
    if (writable) this.#journal = journal;
  }

  table<T extends keyof Tables>(name: T): ReadonlyMap<string, Tables[T]> {
    return this.#table(name) as Map<string, Tables[T]>;
  }

  /** Makes all the changes or none, and resolves once they are on disk. */
  commit(changes: StoreChange[]): Promise<void> {
    if (this.#closed) return Promise.reject(new StoppingError());
    return this.#inTurn(() => this.#write(changes));
  }

  /** For what the node learns rather than promises: written at once but not waited for, and retried on failure. */
  note(change: StoreChange): void {
    if (!this.#journal || this.#closed) return;
    this.#noted.set(`${change[0]}/${change[1]}`, change);
    if (!this.#flushQueued && !this.#retry) void this.#flush();
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#flush();
    clearTimeout(this.#retry);
    await this.#inTurn(async () => {
      await this.#journal?.close();
      this.#journal = undefined;
    });
  }

  #table(name: string): Map<string, unknown> {
    return this.#tables.getOrInsertComputed(name, () => new Map());
  }

  #apply([table, key, value]: Change): void {
    if (value == null) this.#table(table).delete(key);
    else this.#table(table).set(key, value);
    this.#changesInFile++;
  }

  async #write(changes: StoreChange[]): Promise<void> {
    if (this.#journal && !this.#journal.takesAppends) await this.#rewrite(this.#journal);
    await this.#journal?.append(changes);
    await inSlices(changes, (change) => this.#apply(change));
    if ((this.#journal?.size ?? 0) > this.#compactAbove) void this.#inTurn(() => this.#compact());
  }

  #flush(): Promise<void> {
    this.#flushQueued = true;
    clearTimeout(this.#retry);
    this.#retry = undefined;
    return this.#inTurn(async () => {
      this.#flushQueued = false;
      const noted = [...this.#noted];
      try {
        if (noted.length > 0) await this.#write(noted.map(([, change]) => change));
        for (const [id, change] of noted) if (this.#noted.get(id) === change) this.#noted.delete(id);
      } catch (error) {
        this.log('error', 'cannot save state', { error: messageOf(error) });
        this.#retry ??= setTimeout(() => void this.#flush(), RETRY_MS).unref();
      }
    });
  }

  get #live(): number {
    return [...this.#tables.values()].reduce((sum, table) => sum + table.size, 0);
  }

  *#everything(): Generator<Change> {
    for (const [name, table] of this.#tables) for (const [key, value] of table) yield [name, key, value];
  }

  async #rewrite(journal: Journal): Promise<void> {
    await journal.rewrite(this.#everything());
    this.#changesInFile = this.#live;
  }

  async #compact(): Promise<void> {
    const journal = this.#journal;
    if (!journal || journal.size <= this.#compactAbove || this.#changesInFile < 2 * this.#live) return;
    await this.#rewrite(journal).catch((error: unknown) =>
      this.log('warn', 'cannot compact state', { error: messageOf(error) }),
    );
    this.#compactAbove = journal.size + COMPACT_ABOVE_BYTES;
  }
}
