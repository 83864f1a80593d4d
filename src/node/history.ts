/** What a node saw happen to services: the changes that a watcher of everything would have been told of. */
import pLimit from 'p-limit';
import * as v from 'valibot';
import { appendHistory, readHistory } from '../home/history-file.js';
import { Id, Key, Tags, Time } from '../model/fields.js';
import type { ServiceTest } from '../model/filters.js';
import { DescriptorSchema, descriptorIn } from '../model/records.js';
import type { ServiceQuery } from '../model/types.js';
import { withheldFactsIn, withheldNoteId } from '../model/withheld-note.js';
import type { Absence } from '../registry/absences.js';
import type { Held } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import { scan } from '../registry/scan.js';
import { messageOf } from '../util/errors.js';
import type { Log } from '../util/log.js';
import { tryJson } from '../util/schema.js';
import { inSlices } from '../util/slices.js';
import type { Registrar } from './services/registrar.js';

/** Changes are gathered for this long, since a write costs more than receiving a change does. */
const WRITE_AFTER_MS = 1000;
/** By then the note that explains a withdrawal has come too, and has yet to be withdrawn itself. */
const REMOVAL_AFTER_MS = 100;
/** More changes than this at once are written when they end, so that they reach consumers first. */
const BURST = 32;
const LONGEST_BURST_MS = 5000;
/** More than the history has room for. */
const MOST_PENDING = 20_000;
/** A starting node learns again all that it knew, and only so much of that may push out what came before. */
const MOST_WHILE_STARTING = 1000;
/** Longer texts are kept only this far, so that a few large services cannot fill the history. */
const LONGEST_TEXT = 512;

const EventSchema = v.object({
  at: Time,
  type: v.picklist(['added', 'updated', 'removed']),
  name: v.string(),
  instance: v.optional(v.string()),
  providerPubkey: Key,
  id: Id,
  reason: v.optional(v.string()),
  detail: v.optional(v.string()),
});
/** With what filters look at. */
const StoredSchema = v.object({
  ...EventSchema.entries,
  tags: Tags,
  ...v.pick(DescriptorSchema, ['description', 'metadata']).entries,
});

export type ServiceEvent = v.InferOutput<typeof EventSchema>;
type StoredEvent = v.InferOutput<typeof StoredSchema>;

interface Pending extends Pick<ServiceEvent, 'at' | 'type' | 'instance' | 'detail'> {
  held: Held;
  reason?: Absence;
  /** It may be no news, but only what the node knew before it was restarted. */
  isRelearnt: boolean;
}

function eventIn(line: string): StoredEvent | undefined {
  const value = tryJson(line);
  return v.is(StoredSchema, value) ? value : undefined;
}

export class History {
  readonly #inTurn = pLimit(1);
  #pending: Pending[] = [];
  #relearnt = 0;
  #due?: { delay: number; timer: NodeJS.Timeout };
  #stopRecording?: () => void;

  /** @param path undefined for a home that is only in memory, which keeps no history. */
  constructor(
    private readonly path: string | undefined,
    private readonly registry: Registry,
    private readonly registrar: Registrar,
    private readonly log: Log,
  ) {}

  /** Needs the home's lock. */
  record(isStarting: () => boolean): void {
    if (!this.path) return;
    const listener = (before: Held | undefined, after: Held | undefined, reason?: Absence): void => {
      if (!after) this.#add({ type: 'removed', held: before!, reason, isRelearnt: false });
      else this.#add({ type: before ? 'updated' : 'added', held: after, isRelearnt: !before && isStarting() });
    };
    this.registry.on('change', listener);
    this.#stopRecording = () => this.registry.off('change', listener);
  }

  /** Stops recording at once, and resolves when all is written. */
  close(): Promise<void> {
    this.#stopRecording?.();
    return this.#flush();
  }

  /** Oldest first. With a limit, the latest that many. `provider` must already be a key. */
  async find(query: ServiceQuery, since = 0, signal?: AbortSignal): Promise<ServiceEvent[]> {
    await this.#flush();
    const pick = (line: string, matches: ServiceTest): ServiceEvent | undefined => {
      const event = eventIn(line);
      return event && event.at >= since && matches(event) ? v.parse(EventSchema, event) : undefined;
    };
    const lines = (await this.#inTurn(() => this.#lines())).reverse();
    const found = await scan({ query, size: lines.length, candidates: () => lines, pick, limit: query.limit, signal });
    return found.reverse();
  }

  async #lines(): Promise<string[]> {
    return this.path ? readHistory(this.path) : [];
  }

  #add(change: Omit<Pending, 'at'>): void {
    if (change.isRelearnt && ++this.#relearnt > MOST_WHILE_STARTING) return;
    const { held, reason } = change;
    const own = held.providerPubkey === this.registry.trust.self ? this.registrar.byId.get(held.id) : undefined;
    const detail = reason === 'failing-check' ? own?.monitor?.lastFailure?.detail : undefined;
    this.#pending.push({ ...change, at: this.registry.clock.source.wall(), instance: own?.service.instance, detail });
    if (this.#pending.length > 2 * MOST_PENDING) this.#pending = this.#pending.slice(-MOST_PENDING);
    const timer = this.#flushAfter(change.type === 'removed' ? REMOVAL_AFTER_MS : WRITE_AFTER_MS);
    const isBurst = this.#pending.length > BURST && this.#pending.length < MOST_PENDING;
    if (isBurst && this.#pending.at(-1)!.at - this.#pending[0]!.at < LONGEST_BURST_MS) timer.refresh();
  }

  /** Keeps a timer that is already set, unless that one is longer. */
  #flushAfter(delay: number): NodeJS.Timeout {
    if (this.#due && this.#due.delay <= delay) return this.#due.timer;
    clearTimeout(this.#due?.timer);
    this.#due = { delay, timer: setTimeout(() => void this.#flush(), delay).unref() };
    return this.#due.timer;
  }

  #flush(): Promise<void> {
    clearTimeout(this.#due?.timer);
    return this.#inTurn(async () => {
      this.#due = undefined;
      const pending = this.#pending.splice(0);
      if (!this.path || pending.length === 0) return;
      await appendHistory(this.path, this.#linesOf(await this.#newsAmong(pending)));
    }).catch((error: unknown) => this.log('warn', 'cannot save history', { error: messageOf(error) }));
  }

  /** Leaves out the services learnt again that were there when the history last spoke of them. */
  async #newsAmong(pending: Pending[]): Promise<Pending[]> {
    if (!pending.some(({ isRelearnt }) => isRelearnt)) return pending;
    const present = new Map<string, boolean>();
    const note = ({ providerPubkey, id }: Held | StoredEvent, type: string): unknown =>
      present.set(providerPubkey + id, type !== 'removed');
    await inSlices(await this.#lines(), (line) => {
      const event = eventIn(line);
      if (event) note(event, event.type);
    });
    return pending.filter(({ held, type, isRelearnt }) => {
      const isNews = !isRelearnt || !present.get(held.providerPubkey + held.id);
      note(held, type);
      return isNews;
    });
  }

  /** Made as they are written, so that a burst is never in memory all at once. */
  *#linesOf(pending: Pending[]): Generator<string> {
    for (const each of pending) yield JSON.stringify(this.#describe(each));
  }

  #describe({ at, type, held, reason, instance, detail }: Pending): StoredEvent {
    const { name, providerPubkey, id, tags, holding } = held;
    const note = reason && holding.notes.get(withheldNoteId(id))?.note;
    const told = note && withheldFactsIn(note);
    const short = (text: string): string => text.slice(0, LONGEST_TEXT);
    return {
      at,
      type,
      name,
      instance: instance ?? told?.instance,
      providerPubkey,
      id,
      reason,
      detail: detail ?? (told?.reason === reason ? told?.detail : undefined),
      tags: [...tags],
      description: short(descriptorIn(held.bytes).description),
      metadata: Object.fromEntries(Object.entries(held.metadata).map(([key, value]) => [key, short(value)])),
    };
  }
}
