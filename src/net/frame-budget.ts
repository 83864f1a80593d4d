import { MINUTE, SECOND } from '../util/duration.js';

export type Purpose = 'poll' | 'lookup' | 'advertisement';

const WINDOW = MINUTE + SECOND;
/** The original Leyline hangs up on more than 30 frames in any minute. */
const MOST_FRAMES = 29;
/** After a first few, lookups are sent this far apart: at most 17 in a window, beside 3 polls. */
export const LOOKUP_SPACING = 5 * SECOND;
const LOOKUP_BURST = 5;
const ROOM_FOR_POLLS = 3;
/** Advertisements can always have what lookups and polls never take, and more while those leave it unused. */
const ADVERTISEMENTS = { assured: 9, whileBelow: 20 };

/** Shares out the frames that one peer will take, so that neither lookups nor advertisements can starve the other. */
export class FrameBudget {
  #sent: { at: number; purpose: Purpose }[] = [];

  /** Whether the peer has forgotten all that it was sent. */
  get isRested(): boolean {
    return performance.now() - (this.#sent.at(-1)?.at ?? -Infinity) > WINDOW;
  }

  /** Counts a frame, if there is room for it. */
  spend(purpose: Purpose): boolean {
    const now = performance.now();
    this.#sent = this.#sent.filter(({ at }) => now - at < WINDOW);
    if (!this.#hasRoom(purpose, now)) return false;
    this.#sent.push({ at: now, purpose });
    return true;
  }

  #hasRoom(purpose: Purpose, now: number): boolean {
    const alike = this.#sent.filter((each) => each.purpose === purpose);
    if (this.#sent.length >= MOST_FRAMES) return false;
    if (purpose === 'poll') return true;
    const others = this.#sent.filter((each) => each.purpose !== 'poll');
    if (others.length >= MOST_FRAMES - ROOM_FOR_POLLS) return false;
    if (purpose === 'lookup') return alike.length < LOOKUP_BURST || now - alike.at(-1)!.at >= LOOKUP_SPACING;
    return alike.length < ADVERTISEMENTS.assured || this.#sent.length < ADVERTISEMENTS.whileBelow;
  }
}
