import { EventEmitter } from 'node:events';
import type { Claim } from '../model/claim.js';
import { TOLERABLE_LEAD } from '../model/clock.js';
import type { Identity } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import type { NoteContent, ParsedRecord, Presence, Withdrawal } from '../model/records.js';
import type { ServiceContent } from '../model/service.js';
import { compareText } from '../util/text.js';
import type { Share } from '../model/types.js';
import type { Holding } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import { sorted } from '../util/sorted.js';
import { OwnRecords, type Described, type Locate } from './own-records.js';
import { TIMING } from './timing.js';

const RENEW_AT = 0.8;
/** Services signed in one call of `work`. */
const WORK_SLICE = 64;

export interface Randomness {
  /** In [0, 1). */
  random(): number;
  /** 16 random bytes in hex. */
  randomId(): string;
}

interface Offered {
  id: string;
  content: ServiceContent | NoteContent;
  version: number;
  due: number;
}

interface PublisherEvents {
  /** A service took a new ID, because its old one has been signed for a date that is still far ahead. */
  reissued: [oldId: string, newId: string];
  /** Another node is running with this key. */
  twin: [addresses: string[]];
  /** It has met the presence of another run, which may be over. */
  rival: [];
  /** It has signed its last, and will be back in this long, or 0. */
  leaving: [backIn: number];
  backlog: [];
}

/** Decides what this node signs, and when: it advertises, renews and withdraws services, and says whether the node is running. */
export class Publisher extends EventEmitter<PublisherEvents> {
  /** Tells this start of the node from others. Records and frames call it `run`. */
  readonly incarnation: string;
  /** Set while another node serves under this key. It goes on signing, and nothing of that may leave this node. */
  isStandingBy = false;
  readonly #records: OwnRecords;
  readonly #offered = new Map<string, Offered>();
  readonly #byDue = sorted<Offered>((a, b) => a.due - b.due || compareText(a.id, b.id));
  /** Services to sign again now, because the floor or the addresses have changed. */
  #stale?: Iterator<Offered>;
  #latestDate = 0;
  /** Between `start` and `stop` or `suspend`. */
  #isServing = false;
  /** Set while an earlier incarnation's records are left in force. */
  #resumedAt?: number;
  #rival?: Presence;
  #contestedAt = -Infinity;

  constructor(
    identity: Identity,
    private readonly registry: Registry,
    readonly randomness: Randomness,
    private readonly share: () => Share,
    locate: Locate = ({ metadata }) => ({ metadata }),
  ) {
    super();
    this.incarnation = randomness.randomId();
    this.#records = new OwnRecords(identity, registry, this.incarnation, locate);
  }

  get addresses(): string[] {
    return this.#records.addresses;
  }

  /** No descriptor, note or presence that it has signed is dated later. */
  get latestDate(): number {
    return Math.max(this.registry.clock.now(), this.#latestDate, this.#holding.presence?.version ?? 0);
  }

  /** When `work` next has something to renew. */
  get nextDue(): number {
    return this.#byDue.minKey()?.due ?? Infinity;
  }

  get #holding(): Holding {
    return this.#records.holding;
  }

  get #isPrivate(): boolean {
    return this.share() === 'none';
  }

  /**
   * Announces the node, and voids whatever an earlier incarnation advertised.
   * @param resuming leaves that in force, for peers that were asked to keep it. The caller renews or withdraws each
   * part of it, and then calls `finishResuming`.
   */
  start(addresses: string[], resuming = false): void {
    const { clock } = this.registry;
    this.#records.startAt(addresses);
    this.#isServing = true;
    clock.passBeyond(this.#holding.floor - 1);
    if (!resuming) return this.#beginAfresh();
    this.#resumedAt = clock.now();
    this.#announce({ running: true, floor: this.#holding.floor });
  }

  /** The floor stays where it is: a higher one could reach a peer before the renewals do, and leave it a gap. */
  finishResuming(): void {
    this.#resumedAt = undefined;
  }

  /**
   * Stops renewing and withdraws nothing. Whatever would expire before the node is back is renewed first.
   * @returns a date past all that it has signed, from which the next incarnation must go on.
   */
  suspend(backBy: number): number {
    for (const offered of [...this.#offered.values()])
      if (offered.version + offered.content.ttl < backBy) this.#advertise(offered);
    this.#stopRenewing();
    this.emit('leaving', Math.max(0, backBy - this.registry.clock.now()));
    return Math.max(this.registry.clock.now(), this.#latestDate) + 1;
  }

  /** Withdraws every service with one record. */
  stop(): void {
    this.#stopRenewing();
    this.#announce({ running: false, floor: Math.max(this.registry.clock.now(), this.#latestDate) + 1 });
    this.emit('leaving', 0);
  }

  /** For a short-lived command: says that no node is running, so that what it signs next lives for its TTL. */
  disclaimNode(): void {
    const { presence, floor } = this.#holding;
    if (presence?.running) this.#announce({ running: false, floor: this.registry.clock.now() });
    else if (this.#isPrivate !== (presence?.private ?? false)) this.#announce({ running: false, floor });
  }

  /** An interface that comes and goes, such as a container's, costs one record, and no service is signed again. */
  setAddresses(all: string[]): void {
    const outdated = this.#isServing ? this.#records.moveTo(all) : 'none';
    if (outdated !== 'none') this.#announce({ running: true, floor: this.#holding.floor });
    if (outdated === 'all') this.#signAllAgain();
  }

  /** Signs a descriptor without advertising it. */
  describe(id: string, content: ServiceContent): Described {
    return this.#records.describe(id, content, this.registry.clock.now());
  }

  claim(fields: Pick<Claim, 'stamp' | 'heard' | 'lasts' | 'since' | 'retracted'>): Claim {
    return this.#records.claim({ ...fields, latest: this.latestDate });
  }

  /** Advertises a service or a note, or its new content, and keeps it renewed. Returns the signed record. */
  offer(id: string, content: ServiceContent | NoteContent): Buffer {
    const version = this.#drop(id)?.version ?? 0;
    // The more services, the wider their first renewals are spread; they keep that spacing from then on.
    const spread = Math.min(this.#offered.size, content.ttl * (RENEW_AT / 2));
    const offered = { id, content, version, due: 0 };
    this.#offered.set(id, offered);
    return this.#advertise(offered, this.randomness.random() * spread);
  }

  withdraw(id: string, ttl: number, reason: Withdrawal['reason']): void {
    this.#records.withdraw(id, this.#drop(id)?.version ?? 0, ttl, reason);
  }

  /** After the clock has been rewound. */
  redate(): void {
    this.#latestDate = 0;
    if (this.#isServing) this.#beginAfresh();
  }

  /** Voids all that a twin has signed up to a date. */
  supersede(date: number): void {
    if (!this.#isServing) return;
    if ((this.#rival?.version ?? 0) <= date) this.#rival = undefined;
    this.registry.clock.passBeyond(date);
    this.#beginAfresh();
  }

  /** Answers a record under this key that this incarnation did not sign: from before a restore, or from a twin. */
  contest(parsed: ParsedRecord): void {
    if (!this.#isServing) return;
    if (parsed.kind === 'presence') {
      if (parsed.record.outbid === this.incarnation && parsed.record.running)
        this.emit('twin', parsed.record.multiaddrs);
      if (parsed.record.running) this.emit('rival');
      if (parsed.version > (this.#rival?.version ?? 0)) this.#rival = parsed.record;
      return this.#outbidRival();
    }
    if (parsed.version < (this.#resumedAt ?? 0)) return;
    const offered = this.#offered.get(parsed.slot);
    if (offered) offered.version = Math.max(offered.version, parsed.version);
    else this.#records.withdraw(parsed.slot, parsed.version, LIMITS.maxTtl, 'unregistered');
    if (parsed.kind === 'descriptor') {
      this.registry.clock.passBeyond(parsed.version);
      this.#beginAfresh();
    } else if (offered) {
      this.#advertise(offered);
    }
  }

  /** Signs a slice of what is due. Returns whether more is waiting. */
  work(): boolean {
    this.#outbidRival();
    const now = this.registry.clock.now();
    for (let room = WORK_SLICE; room > 0; room--) {
      const stale = this.#stale?.next().value as Offered | undefined;
      if (!stale) this.#stale = undefined;
      const next = stale ?? this.#byDue.minKey();
      if (!next || (!stale && next.due > now)) return false;
      if (this.#offered.get(next.id) === next) this.#advertise(next);
    }
    return true;
  }

  #advertise(offered: Offered, earlierBy = 0): Buffer {
    const now = this.registry.clock.now();
    this.#byDue.delete(offered);
    let date = Math.max(now, offered.version + 1, this.#holding.versionToBeat(offered.id) + 1);
    if (date > now + TOLERABLE_LEAD) {
      // Dates for one ID only rise, and peers would refuse this one. Retire the ID instead.
      const oldId = offered.id;
      this.withdraw(oldId, offered.content.ttl, 'unregistered');
      offered.id = this.randomness.randomId();
      this.#offered.set(offered.id, offered);
      this.emit('reissued', oldId, offered.id);
      date = Math.max(now, this.#holding.floor);
    }
    offered.version = date;
    offered.due = now + offered.content.ttl * RENEW_AT - TIMING.tick - earlierBy;
    this.#byDue.set(offered, undefined);
    this.#latestDate = Math.max(this.#latestDate, date);
    return this.#records.advertise(offered.id, offered.content, date);
  }

  #stopRenewing(): void {
    this.#offered.clear();
    this.#byDue.clear();
    this.#stale = this.#rival = this.#resumedAt = undefined;
    this.#isServing = false;
  }

  #drop(id: string): Offered | undefined {
    const offered = this.#offered.get(id);
    if (offered) this.#byDue.delete(offered);
    this.#offered.delete(id);
    return offered;
  }

  #outbidRival(): void {
    const rival = this.#rival;
    const elapsed = this.registry.clock.source.elapsed();
    if (!rival || (rival.running && elapsed - this.#contestedAt < TIMING.contest)) return;
    this.#rival = undefined;
    this.#contestedAt = elapsed;
    this.registry.clock.passBeyond(rival.floor);
    this.#beginAfresh(rival);
  }

  #beginAfresh(rival?: Presence): void {
    this.#resumedAt = undefined;
    this.#announce({ running: true, floor: this.registry.clock.now(), outbid: rival?.run }, rival?.version);
    this.#signAllAgain();
  }

  #signAllAgain(): void {
    this.#stale = this.#byDue.keysArray().values();
    if (this.work()) this.emit('backlog');
  }

  #announce(state: Pick<Presence, 'running' | 'floor' | 'outbid'>, toBeat = 0): void {
    this.#records.announce({ ...state, private: this.#isPrivate }, toBeat);
  }
}
