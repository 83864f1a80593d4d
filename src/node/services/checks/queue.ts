/** When a check may run: thousands of them must not use up the node's descriptors, nor wait for those that hang. */
import { readFileSync } from 'node:fs';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Check } from '../../../model/check.js';
import { within } from '../../../util/until.js';

const USUAL_DESCRIPTOR_LIMIT = 4096;
/** A check that has run this long no longer holds up the start of the next. */
const STARTING_MS = 50;

interface Lane {
  running: LimitFunction;
  /** Spreads out a burst, which would stall the node and overflow a backend's accept queue. */
  starting: LimitFunction;
}

/** Checks that timed out last time queue only behind each other. */
type Lanes = Record<'answering' | 'hanging', Lane>;

function descriptorLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))![1]);
  } catch {
    // Only Linux says.
    return USUAL_DESCRIPTOR_LIMIT;
  }
}

function lanesOf(running: number, starting: number): Lanes {
  const lane = (): Lane => ({ running: pLimit(Math.ceil(running)), starting: pLimit(starting) });
  return { answering: lane(), hanging: lane() };
}

const descriptors = descriptorLimit();
const sockets = lanesOf(Math.min(descriptors / 4, 4096), 128);
const commands = lanesOf(Math.min(descriptors / 32, 256), 16);

export function inTurn<T>(check: Check, isHanging: boolean, run: () => Promise<T>): Promise<T> {
  const { running, starting } = (check.cmd ? commands : sockets)[isHanging ? 'hanging' : 'answering'];
  return running(
    () => new Promise<T>((resolve, reject) => void starting(() => within(STARTING_MS, run().then(resolve, reject)))),
  );
}
