import { ClaimSchema, type Claim } from '../model/claim.js';
import type { Verifier } from '../model/keys.js';
import { encode } from '../model/signing.js';
import { MINUTE, SECOND } from '../util/duration.js';
import { COST } from './budget.js';
import type { SyncContext } from './context.js';
import type { Link } from './link.js';
import { TIMING } from './timing.js';

/** Of one key's claims, so that no member can have the whole fleet pass on a flood. */
const MOST_A_SECOND = 64;
const REMEMBERED_FOR = MINUTE;

interface Seen {
  runs: Map<string, { stamp: number; at: number }>;
  /** When a claim last named another run. */
  contestedAt?: number;
  windowEnds: number;
  inWindow: number;
}

/** Carries claims between nodes with one key, which cannot link to each other. Each node passes each one on once. */
export class Claims {
  readonly #seen = new Map<string, Seen>();

  constructor(
    private readonly context: SyncContext,
    private readonly verify: Verifier,
  ) {}

  /** Whether two nodes are running with a key. */
  isContested(key: string): boolean {
    return this.context.uptime - (this.#seen.get(key)?.contestedAt ?? -Infinity) < TIMING.claimLasts;
  }

  /** Passes on a claim that is new and true. Resolves to whether it was. */
  async take(link: Link, claim: Claim): Promise<boolean> {
    const { registry, budgets, role } = this.context;
    if (role !== 'serve' || !registry.trust.trusts(claim.provider) || !this.#isNew(claim)) return false;
    budgets.charge(link.key, COST.signature);
    const fields = Object.keys(ClaimSchema.entries).map((field) => [field, claim[field as keyof Claim]]);
    const known = Object.fromEntries(fields) as Claim;
    const [isSigned] = await this.verify([encode(known, claim.provider, claim.kind)]);
    if (!isSigned || !this.#isNew(claim)) return false;
    if (claim.provider === link.key && claim.run === link.hello?.run) link.claimed();
    this.spread(known, link);
    return true;
  }

  /** To the nodes that may read the key's presence, which tells as much. */
  spread(claim: Claim, origin?: Link): void {
    const { registry, share, openLinks, uptime } = this.context;
    const seen: Seen = this.#seen.get(claim.provider) ?? { runs: new Map(), windowEnds: 0, inWindow: 0 };
    if (uptime >= seen.windowEnds) Object.assign(seen, { windowEnds: uptime + SECOND, inWindow: 0 });
    if (claim.heard.length > 0) seen.contestedAt = uptime;
    seen.inWindow++;
    seen.runs.set(claim.run, { stamp: claim.stamp, at: uptime });
    this.#seen.set(claim.provider, seen);

    const holding = registry.holdings.get(claim.provider);
    for (const link of openLinks) {
      const mayRead = holding && !link.isShutOut && registry.mayShare(holding, share, link.trusted);
      if (link !== origin && link.isNode && !link.referral && (mayRead || link.key === claim.provider))
        link.outbox.urgent({ kind: 'claim', claim });
    }
  }

  tick(): void {
    const { uptime } = this.context;
    for (const [key, { runs }] of this.#seen) {
      for (const [run, { at }] of runs) if (uptime - at > REMEMBERED_FOR) runs.delete(run);
      if (runs.size === 0) this.#seen.delete(key);
    }
  }

  #isNew({ provider, run, stamp }: Claim): boolean {
    const seen = this.#seen.get(provider);
    if (!seen) return true;
    const hasRoom = seen.inWindow < MOST_A_SECOND || this.context.uptime >= seen.windowEnds;
    return hasRoom && stamp > (seen.runs.get(run)?.stamp ?? -1);
  }
}
