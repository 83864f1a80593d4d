/** Orders the matches of a search by text. Loaded at the first such search. */
import MiniSearch from 'minisearch';
import { Words, textsOf, wordsIn, type TextField } from '../model/words.js';
import { inSlices } from '../util/slices.js';
import type { Held } from './holding.js';

/** Scoring this many takes one short turn. */
const MOST_SCORED = 2000;
const BOOST: Record<TextField, number> = { name: 3, tags: 2, skills: 1.5, description: 1 };

/** Those with most of the words first, and otherwise in the order given. */
async function byWordCount(words: Words, found: Held[]): Promise<Held[]> {
  const groups = Array.from({ length: words.roots.length + 1 }, (): Held[] => []);
  await inSlices(found, (held) => groups[words.countIn(held)]!.push(held));
  return ([] as Held[]).concat(...groups.reverse());
}

/**
 * Best match first, by BM25. The index is made for one query, of its matches and its words alone. So it is small, it
 * is never out of date, and what the caller may not read has no effect on the order.
 */
export async function rank(text: string, found: Held[]): Promise<Held[]> {
  const words = new Words(text);
  const ordered = found.length > MOST_SCORED ? await byWordCount(words, found) : found;
  const scored = ordered.slice(0, MOST_SCORED);
  // A word as it was typed counts for more than another form of it.
  const asTyped = (word: string): string => `=${word}`;
  const index = new MiniSearch({
    fields: Object.keys(BOOST),
    tokenize: wordsIn,
    processTerm: (word) => [...words.rootsOf(word), ...(words.typed.has(word) ? [asTyped(word)] : [])],
  });
  await inSlices(scored, (held, id) => index.add({ id, ...textsOf(held) }));
  const terms = [...words.roots, ...[...words.typed].map(asTyped)];
  const results = index.search(text, { boost: BOOST, tokenize: () => terms, processTerm: (term) => term });
  results.sort((a, b) => b.score - a.score || a.id - b.id);
  return results.map(({ id }) => scored[id as number]!).concat(ordered.slice(MOST_SCORED));
}
