import type { Verifier } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import { PRESENCE_SLOT, type ParsedRecord } from '../model/records.js';
import { admit, isForgery, type Decision } from '../registry/admission.js';
import type { Holding } from '../registry/holding.js';
import { COST } from './budget.js';
import type { CatchUp } from './catch-up.js';
import type { SyncContext } from './context.js';
import type { FrameOf } from './frames.js';
import type { Link } from './link.js';
import type { Publisher } from './publisher.js';
import type { Routes } from './routes.js';

const isReadOnly = ({ standing }: Holding): boolean => standing.trusted && standing.isReadOnly;

/** Its sender may be following a twin, which learns of the other only if the newer presence gets to it. */
function isOfAnotherRun({ kind, record }: ParsedRecord, { presence }: Holding): boolean {
  return kind === 'presence' && record.running && presence?.running === true && record.run !== presence.run;
}

/** Takes in what peers say about providers, and acts on the part that this node trusts. */
export class Intake {
  readonly counts = { received: 0, admitted: 0 };
  /** The providers that are being fetched. */
  readonly #wanted = new WeakSet<Holding>();
  /** Those among them whose services are refused, and must be fetched if that ends. */
  readonly #readOnly = new WeakSet<Holding>();

  constructor(
    private readonly context: SyncContext,
    private readonly routes: Routes,
    private readonly catchUp: CatchUp,
    private readonly publisher: Publisher,
    private readonly verify: Verifier,
  ) {
    // A floor comes down when its provider's clock is put right. Records that it kept out are then wanted after all.
    context.registry.on('presence', (holding, before) => {
      if (before && holding.floor < before.floor && this.#wanted.has(holding)) catchUp.compareWithAll(holding);
      // A notice gives only the version, so it could not tell of a presence that won a tie.
      if (before && before.version === holding.presence?.version)
        for (const link of context.openLinks) if (link.hello) link.outbox.record(holding, PRESENCE_SLOT);
    });
  }

  /** For records that came by another way than a link. */
  async admit(values: unknown[], { isLive = false } = {}): Promise<Decision[]> {
    const { registry, role, blindSpots } = this.context;
    const decisions = await this.#admit(values, undefined, isLive);
    if (role === 'ask' && isLive) for (const decision of decisions) blindSpots.decided(decision);
    // With no links there are no routes. A peer answers only with providers that it reaches, so its answer stands for one.
    for (const { outcome, parsed } of role === 'ask' ? decisions : [])
      if (outcome === 'admitted') registry.setReachable(registry.holding(parsed!.provider), true);
    return decisions;
  }

  /** Offers that do not count now are kept too, so that a later change of trust needs no question. */
  takeOffers(link: Link, { routes }: FrameOf<'routes'>): void {
    const { absences, clock } = this.context.registry;
    for (const [key, offered] of routes) {
      const isNew = !link.offers.has(key);
      if (isNew && link.offers.size >= (link.isUninvited ? LIMITS.strangerOffers : LIMITS.offers)) continue;
      const holding = link.speaksFor(key) ? this.#wantedHolding(key) : undefined;
      if (offered === null) link.offers.delete(key);
      // Only the provider itself is one hop away.
      else link.offers.set(holding?.key ?? key, offered === 1 && key !== link.key ? 2 : offered);
      if (holding) this.routes.offerChanged(holding, link);
      if (holding && isNew && offered !== null) this.catchUp.offered(holding, link);
      if (!holding && !link.isUninvited && link.speaksFor(key) && offered !== null && offered > 0)
        absences.sawKey(key, clock.now());
    }
  }

  takeNotices(link: Link, { have }: FrameOf<'have'>): void {
    for (const [key, slots] of have) {
      const holding = link.speaksFor(key) && this.#wantedHolding(key);
      if (holding) this.catchUp.noticed(holding, link, slots, this.routes.hasRoute(holding));
    }
  }

  takeDone(link: Link, { done, refine }: FrameOf<'done'>): void {
    [...done, ...refine].forEach((key, index) => {
      const holding = this.context.registry.holdings.get(key);
      if (!holding || !link.speaksFor(key)) return;
      this.catchUp.answered(holding, link, index >= done.length);
      if (index < done.length) this.routes.caughtUp(holding, link);
    });
  }

  /** @param bytes the frame's size. Records that are new count towards their provider's quota, and not the peer's budget. */
  async takeRecords(link: Link, frame: FrameOf<'records'>, bytes: number): Promise<void> {
    const records = [...frame.records, ...(frame.notes ?? [])];
    const { registry } = this.context;
    const decisions = await link.whileBusy(() => this.#admit(records, link));
    const now = registry.clock.now();
    this.counts.received += records.length;
    for (const decision of decisions) {
      const { outcome, parsed } = decision;
      const holding = parsed && registry.holdings.get(parsed.provider);
      if (holding && link.speaksFor(holding.key)) this.context.blindSpots.decided(decision);
      if (outcome === 'own' && parsed) this.publisher.contest(parsed);
      if (outcome === 'known' && holding && isOfAnotherRun(parsed, holding)) link.outbox.record(holding, PRESENCE_SLOT);
      if (outcome === 'admitted' && holding) {
        this.counts.admitted++;
        link.delivered();
        this.catchUp.advanced(holding, link);
      }
      if (parsed?.provider !== link.key || parsed.kind !== 'descriptor') continue;
      const held = holding?.services.get(parsed.slot);
      if (outcome !== 'admitted' && outcome !== 'known') link.judged(outcome);
      else link.judged(held ? registry.whyHidden(held, now) : 'outdated');
    }
    const wasted = decisions.filter(({ outcome }) => outcome !== 'admitted');
    const checked = wasted.filter(({ outcome }) => outcome === 'over-quota' || outcome === 'own');
    const wastedBytes = bytes * (records.length > 0 ? wasted.length / records.length : 1);
    this.context.budgets.charge(link.key, wastedBytes * COST.byte + checked.length * COST.signature);
    // Only trusted keys' signatures are checked, so hanging up would tell a stranger which keys those are.
    const forgery = decisions.find((each) => isForgery(each) && (link.trusted || !each.parsed));
    if (forgery) throw new Error(`sent a record that was refused as ${forgery.outcome}`);
  }

  /** Acts on what a link has offered, or stops doing so, now that it may speak for more or for less. */
  reconsider(link: Link): void {
    if (!link.mayRelay) this.catchUp.dropLink(link);
    for (const key of link.offers.keys()) {
      const holding = this.#wantedHolding(key);
      if (!holding) continue;
      this.routes.update(holding);
      if (link.speaksFor(key)) this.catchUp.offered(holding, link);
    }
  }

  /** Stops fetching the providers that are no longer trusted, and starts on those that now are. */
  applyTrust(links: Link[]): void {
    const { holdings } = this.context.registry;
    for (const holding of holdings.values()) {
      this.routes.reconsiderAudience(holding);
      if (isReadOnly(holding)) this.#readOnly.add(holding);
      else if (this.#readOnly.delete(holding) && holding.standing.trusted) this.catchUp.compareWithAll(holding);
      if (holding.standing.trusted || !this.#wanted.delete(holding)) continue;
      this.catchUp.forget(holding);
      this.routes.update(holding);
    }
    for (const link of links) {
      for (const key of link.offers.keys()) {
        const known = holdings.get(key);
        const holding = known && this.#wanted.has(known) ? undefined : this.#wantedHolding(key);
        if (!holding) continue;
        this.routes.update(holding);
        for (const each of links) if (each.offers.has(key) && each.speaksFor(key)) this.catchUp.offered(holding, each);
      }
    }
  }

  compareEverything(): void {
    for (const holding of this.context.registry.holdings.values())
      if (this.#wanted.has(holding)) this.catchUp.compareWithAll(holding);
  }

  #admit(values: unknown[], origin?: Link, isLive?: boolean): Promise<Decision[]> {
    const { registry, role } = this.context;
    return admit({ registry, verify: this.verify, signsOwn: role === 'serve', isLive }, values, origin);
  }

  #wantedHolding(key: string): Holding | undefined {
    const { registry, role } = this.context;
    const known = registry.holdings.get(key);
    if (known && this.#wanted.has(known)) return known;
    if (role === 'deliver' || !registry.trust.trusts(key) || (key === registry.trust.self && role === 'serve'))
      return undefined;
    const holding = registry.holding(key);
    this.#wanted.add(holding);
    if (isReadOnly(holding)) this.#readOnly.add(holding);
    return holding;
  }
}
