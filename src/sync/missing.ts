import type { Held, Holding } from '../registry/holding.js';

const MOST_SLOTS = 256;
/** A provider renews a service when 80% of its TTL has passed. */
const OVERDUE_AT = 0.85;

/** Records of one provider that a peer says it has and this node lacks. */
export class Missing {
  /** Undefined when there are too many to list. */
  #slots? = new Map<string, number>();
  /** No renewal among them can be overdue before this. */
  #overdueAt = 0;

  /** @param since the uptime at the first notice. */
  constructor(
    private readonly holding: Holding,
    readonly since: number,
  ) {}

  get isStillMissing(): boolean {
    return !this.#slots || this.#lacked(this.#slots).length > 0;
  }

  /** A notice that lists no slots stands for too many. */
  add(slots: [slot: string, version: number][]): void {
    if (!this.#slots) return;
    for (const [slot, version] of slots) this.#slots.set(slot, version);
    if (slots.length === 0 || this.#slots.size > MOST_SLOTS) this.#slots = undefined;
    this.#overdueAt = 0;
  }

  /** Whether they may include the renewal of a service that is close to expiring here. */
  hasOverdueRenewal(now: number): boolean {
    if (now < this.#overdueAt) return false;
    this.#overdueAt = Infinity;
    for (const { version, expiresAt } of this.#replaced()) {
      if (expiresAt > now) this.#overdueAt = Math.min(this.#overdueAt, version + OVERDUE_AT * (expiresAt - version));
    }
    return now >= this.#overdueAt;
  }

  /** The services that they may replace. */
  #replaced(): Iterable<Held> {
    const { services } = this.holding;
    return this.#slots ? this.#lacked(this.#slots).flatMap((slot) => services.get(slot) ?? []) : services.values();
  }

  #lacked(slots: Map<string, number>): string[] {
    return [...slots].filter(([slot, version]) => version > this.holding.versionToBeat(slot)).map(([slot]) => slot);
  }
}
