import { compareServices } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import { withheldFactsIn, type WithheldFacts } from '../model/withheld-note.js';
import { sortInSlices } from '../util/sorted.js';
import { fold } from '../util/text.js';
import type { HeldNote, Holding } from './holding.js';
import { Postings } from './postings.js';
import { scan } from './scan.js';

/** A service that is drained or failing, as its provider tells of it. It is never an answer to a lookup. */
export interface Withheld extends WithheldFacts {
  readonly holding: Holding;
  readonly providerPubkey: string;
  readonly foldedName: string;
  readonly slot: string;
}

/** The services that providers have said that they withhold. */
export class WithheldServices {
  readonly #byNote = new Map<HeldNote, Withheld>();
  readonly #names = new Postings<Withheld>();

  /** @param isCurrent whether its provider's word on it still stands. */
  constructor(private readonly isCurrent: (withheld: Withheld) => boolean) {}

  /** Follows a change in one slot. Returns whether either note was about a withheld service. */
  replace(holding: Holding, before: HeldNote | undefined, after: HeldNote | undefined): boolean {
    const old = before && this.#byNote.get(before);
    if (old) {
      this.#byNote.delete(before);
      this.#names.delete(old.foldedName, old);
    }
    const facts = after && withheldFactsIn(after.note);
    if (!facts) return old !== undefined;
    const { id, name, tags, description, metadata, instance, reason, since, detail } = facts;
    const withheld: Withheld = {
      ...{ id, name, tags, description, metadata, instance, reason, since, detail },
      ...{ holding, providerPubkey: holding.key, foldedName: fold(name), slot: after.slot },
    };
    this.#byNote.set(after, withheld);
    this.#names.add(withheld.foldedName, withheld);
    return true;
  }

  /** Those whose whole name this is, in any letter case. */
  named(name: string): Withheld[] {
    return [...this.#names.get(fold(name))].filter(this.isCurrent).sort(compareServices);
  }

  /** The folded names of all that a provider has told of. */
  namesOf({ notes }: Holding): string[] {
    return [...notes.values()].flatMap((note) => this.#byNote.get(note)?.foldedName ?? []);
  }

  /** Those that match, by name, provider and ID. `provider` must already be a key. */
  async find(query: ServiceQuery, signal?: AbortSignal): Promise<Withheld[]> {
    const found = await scan({
      query,
      size: this.#byNote.size,
      candidates: () => [...this.#byNote.values()],
      pick: (withheld, matches) => (matches(withheld) && this.isCurrent(withheld) ? withheld : undefined),
      signal,
    });
    return (await sortInSlices(found, compareServices)).slice(0, query.limit);
  }
}
