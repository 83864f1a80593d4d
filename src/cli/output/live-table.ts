import { call } from '../../client/call.js';
import { compareServices } from '../../model/query.js';
import { plural, printable } from '../../util/text.js';
import type { WatchEvent } from '../../model/types.js';
import type { Session } from '../command.js';
import { serviceTable, type Labels } from './describe.js';
import type { WatchState } from '../../client/watch-state.js';

const REDRAW_DELAY_MS = 50;
const CLEAR_SCREEN = '\x1b[H\x1b[J';
/** The title, the blank line and the two lines below the table, and the cursor's. */
const OTHER_ROWS = 5;

/** Shows a watch's matches as a table that is drawn again when they change. */
export class LiveTable {
  readonly #labels: Labels = {};
  #latest = '';
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly session: Session,
    private readonly state: WatchState,
  ) {
    process.on('SIGWINCH', () => this.#schedule());
  }

  show(events: WatchEvent[]): void {
    const last = events.at(-1);
    if (last && last.type !== 'synced')
      this.note(`${last.type} ${last.service.name}${last.type === 'removed' ? ` (${last.reason})` : ''}`);
    else if (last) this.#schedule();
  }

  note(text: string): void {
    this.#latest = `${new Date().toTimeString().slice(0, 8)} ${text}`;
    this.#schedule();
  }

  #schedule(): void {
    // Sorting a long list takes a while, so it is drawn less often.
    if (this.#timer) return;
    this.#timer = setTimeout(() => void this.#draw(), REDRAW_DELAY_MS + this.state.services.size / 100);
  }

  async #draw(): Promise<void> {
    const { out, target } = this.session;
    this.#timer = undefined;
    const all = [...this.state.services.values()].sort(compareServices);
    const shown = all.slice(0, Math.max(1, out.size.rows - OTHER_ROWS));
    const keys = [...new Set(shown.map(({ providerPubkey }) => providerPubkey))].filter(
      (key) => !(key in this.#labels),
    );
    if (keys.length > 0) {
      const reply = (await call(target, 'labels', { keys }).catch(() => undefined))?.labels;
      for (const key of keys) this.#labels[key] = reply?.[key];
    }
    const table = shown.length > 0 ? await out.render(serviceTable(out, shown, this.#labels, { expiry: false })) : '';
    const count =
      shown.length < all.length ? `${shown.length} of ${plural(all.length, 'service')}` : plural(all.length, 'service');
    await out.write(`${CLEAR_SCREEN}${table}\nWatching ${count}. Ctrl-C ends it.\n${printable(this.#latest)}\n`);
  }
}
