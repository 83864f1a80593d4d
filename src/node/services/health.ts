import type { Check } from '../../model/check.js';
import { runCheck, type CheckResult } from './checks/run.js';

const FIRST_RETRY_MS = 250;

/** `starting` is for want of a result: nothing is known, or what was known is too old to act on. */
export type Health = 'starting' | 'passing' | 'failing';

/**
 * What a check that is `starting` was before. One that was passing, while `drained` or `advertised` by the run before a
 * restart, needs only one pass. Only in the second case is there anything to withdraw, and so a reason to count failures.
 */
type Before = 'unknown' | 'drained' | 'advertised';

/** What is checked, apart from how often and how strictly. */
function subjectOf(check: Check): string {
  return JSON.stringify({ ...check, interval: 0, timeout: 0, fails: 0, passes: 0 });
}

/** One check, run again and again. */
class Schedule {
  health: Health = 'starting';
  /** Results in a row that disagree with `health`. */
  #against = 0;
  #before: Before;
  #isHanging = false;
  /** Until a check has first passed, its service is probably starting, so it is tried again sooner. */
  #retry = FIRST_RETRY_MS;
  #timer?: NodeJS.Timeout;
  #running?: AbortController;

  constructor(
    public check: Check,
    private readonly onResult: (result: CheckResult) => void,
    before: Before,
  ) {
    this.#before = before;
  }

  /** Runs it now, in place of any run that is under way or due. */
  async run(): Promise<void> {
    this.stop();
    const running = new AbortController();
    this.#running = running;
    const result = await runCheck(this.check, running.signal, this.#isHanging);
    if (running.signal.aborted) return;
    this.#count(result);
    this.#timer = setTimeout(() => void this.run(), this.#pauseAfter(result));
    this.onResult(result);
  }

  stop(): void {
    this.#running?.abort();
    clearTimeout(this.#timer);
  }

  setResultAside(): void {
    if (this.health !== 'passing') return;
    this.health = 'starting';
    this.#before = 'drained';
    this.#against = 0;
  }

  #count({ outcome }: CheckResult): void {
    if (outcome === 'no-result') return;
    this.#isHanging = outcome === 'timed-out';
    const seen = outcome === 'passed' ? 'passing' : 'failing';
    this.#against = seen === this.health ? 0 : this.#against + 1;
    if (this.#against < this.#neededFor(seen)) return;
    this.health = seen;
    this.#against = 0;
  }

  #neededFor(next: Health): number {
    const { fails = 1, passes = 1 } = this.check;
    const before = this.health === 'starting' ? this.#before : undefined;
    if (next === 'passing') return before === 'drained' || before === 'advertised' ? 1 : passes;
    return before === 'drained' || before === 'unknown' ? 1 : fails;
  }

  #pauseAfter({ outcome }: CheckResult): number {
    this.#retry = outcome === 'passed' ? Infinity : this.#retry;
    const pause = Math.min(this.#retry, this.check.interval);
    this.#retry *= 2;
    return pause;
  }
}

/** Runs a service's checks, each at its own interval, until stopped. */
export class Monitor {
  lastFailure?: { at: number; detail: string; summary?: string };
  /** Settles once every check has run since the monitor was last told to. */
  round: Promise<unknown> = Promise.resolve();
  #schedules: Schedule[] = [];
  #reported: Health = 'starting';

  /** @param onChange is told of changes that a result brings, and not of those that a method here makes. */
  constructor(
    checks: Check[],
    private readonly onChange: () => void,
    private readonly onNoResult: (detail: string) => void,
    wasAdvertised = false,
  ) {
    this.setChecks(checks, wasAdvertised ? 'advertised' : 'unknown');
  }

  get state(): Health {
    const has = (health: Health): boolean => this.#schedules.some((each) => each.health === health);
    return (['failing', 'starting'] as const).find(has) ?? 'passing';
  }

  /** A check that differs only in its timing or thresholds keeps its state. */
  setChecks(checks: Check[], before: Before = 'unknown'): void {
    const spare = this.#schedules;
    if (JSON.stringify(checks) === JSON.stringify(spare.map(({ check }) => check))) return;
    this.stop();
    this.#schedules = checks.map((check) => {
      const index = spare.findIndex((each) => subjectOf(each.check) === subjectOf(check));
      if (index < 0) return new Schedule(check, (result) => this.#took(result), before);
      return Object.assign(spare.splice(index, 1)[0]!, { check });
    });
    this.#runAll();
  }

  /** Stops counting on earlier passes, and runs every check now. */
  checkAfresh(): void {
    for (const schedule of this.#schedules) schedule.setResultAside();
    this.#runAll();
  }

  stop(): void {
    for (const schedule of this.#schedules) schedule.stop();
  }

  #runAll(): void {
    this.#reported = this.state;
    this.round = Promise.all(this.#schedules.map((schedule) => schedule.run()));
  }

  #took(result: CheckResult): void {
    if (result.outcome === 'no-result') return this.onNoResult(result.detail);
    if (result.outcome !== 'passed')
      this.lastFailure = { at: Date.now(), detail: result.detail, summary: result.summary };
    if (this.state === this.#reported) return;
    this.#reported = this.state;
    this.onChange();
  }
}
