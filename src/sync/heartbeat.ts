import { compareText } from '../util/text.js';
import type { SyncContext } from './context.js';
import { NEXT_DOOR, type FrameOf } from './frames.js';
import type { Link } from './link.js';
import { TIMING } from './timing.js';

/** So that no one peer, dead or lying, is all that would tell of a freeze. */
const WATCHERS = 2;
/** A round that comes this many milliseconds before its second counts as that second's. */
const EARLY = 5;

/**
 * Pings. The trusted nodes form a ring by key, and each watches its two neighbours closely. A link to a node that two
 * others watch is relaxed, and pings seldom. A watcher's suspicion hides nothing: it makes the others probe for themselves.
 */
export class Heartbeat {
  #watch: FrameOf<'watch'> = { kind: 'watch', neighbours: [], suspects: [] };
  readonly #told = new WeakMap<Link, FrameOf<'watch'>>();
  #roundAt: number;
  #alertUntil = 0;

  constructor(private readonly context: SyncContext) {
    this.#roundAt = this.#elapsed + TIMING.ping;
  }

  /** Whether others may be leaving it to this node to watch a provider. */
  watches(key: string): boolean {
    return this.#watch.neighbours.includes(key);
  }

  tick(): void {
    const { openLinks: links, role, schedule } = this.context;
    if (role === 'serve') this.#plan(links.filter(({ isMember }) => isMember));
    const elapsed = this.#elapsed;
    const isRound = elapsed >= this.#roundAt;
    if (isRound) this.#roundAt = elapsed + this.#untilNextRound();
    for (const link of links)
      if (link.pulse.isOwed || (isRound && link.pulse.isInRound(elapsed))) this.ping(link, links);
    schedule.tickWithin(this.#roundAt - elapsed);
  }

  ping(link: Link, links = this.context.openLinks): void {
    link.pulse.pinged(this.#elapsed);
    link.outbox.urgent({
      kind: 'ping',
      time: this.context.registry.clock.source.wall(),
      links: links.filter(({ isMember }) => isMember).length,
      relaxed: link.pulse.isRelaxed || undefined,
    });
  }

  get #elapsed(): number {
    return this.context.registry.clock.source.elapsed();
  }

  /**
   * Rounds fall on whole seconds of the wall clock, so that peers' pings arrive together: waking costs a node more
   * than reading does. Whatever that clock says, they are never further apart than a ping and `EARLY`.
   */
  #untilNextRound(): number {
    return TIMING.ping + EARLY - ((this.context.registry.clock.source.wall() + EARLY) % TIMING.ping);
  }

  #plan(members: Link[]): void {
    const { uptime } = this.context;
    const late = members.filter(({ lateness }) => lateness >= TIMING.suspect).map(({ key }) => key);
    this.#announce(members, late);
    const live = members.filter(({ state, isWitness }) => isWitness && state === 'live');
    const suspects = new Set(live.flatMap(({ pulse }) => pulse.watch?.suspects ?? []));
    // A fault seldom takes one link alone, and may have taken the watchers who would tell of it.
    if (late.length > 0 || suspects.size > 0) this.#alertUntil = uptime + TIMING.alert;

    const watchers = new Map<string, number>();
    for (const { pulse, offers } of live)
      for (const key of new Set(pulse.watch?.neighbours))
        if (offers.get(key) === NEXT_DOOR) watchers.set(key, (watchers.get(key) ?? 0) + 1);
    for (const { key, pulse } of members) {
      const isWatched = (watchers.get(key) ?? 0) >= WATCHERS && !this.watches(key);
      const mayRelax = isWatched && pulse.watch !== undefined && uptime >= this.#alertUntil;
      if (mayRelax === pulse.isRelaxed) continue;
      if (mayRelax) pulse.relax();
      // A suspect gets less time, since its watchers still offer a route to it for as long as it may only have paused.
      else pulse.probe(uptime - (suspects.has(key) ? TIMING.suspect + TIMING.tick : 0));
    }
  }

  #announce(members: Link[], late: string[]): void {
    const neighbours = this.#neighbours(members);
    const watch = { ...this.#watch, neighbours, suspects: neighbours.filter((key) => late.includes(key)) };
    if (JSON.stringify(watch) !== JSON.stringify(this.#watch)) this.#watch = watch;
    for (const link of members) {
      if (this.#told.get(link) === this.#watch) continue;
      this.#told.set(link, this.#watch);
      link.outbox.urgent(this.#watch);
    }
  }

  /** None in a fleet of three or fewer, where everyone has to watch everyone. */
  #neighbours(members: Link[]): string[] {
    const keys = members
      .filter(({ isWitness }) => isWitness)
      .map(({ key }) => key)
      .sort(compareText);
    if (keys.length <= WATCHERS) return [];
    const { self } = this.context.registry.trust;
    return [keys.findLast((key) => key < self) ?? keys.at(-1)!, keys.find((key) => key > self) ?? keys[0]!];
  }
}
