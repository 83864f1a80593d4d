import { distance } from 'fastest-levenshtein';
import { batches } from './slices.js';
import { fold } from './text.js';

/** Bound the time spent looking. */
export const MOST_WORDS = 2000;
const LONGEST_WORD = 64;

const bare = (word: string): string => fold(word).replace(/[\s._-]/g, '');
const lettersOf = (word: string): string => [...word].sort().join('');

/** Two letters swapped are one slip, though they are two edits. */
function slips(typed: string, meant: string): number {
  const edits = distance(typed, meant);
  return edits === 2 && lettersOf(typed) === lettersOf(meant) ? 1 : edits;
}

/** Letter case and separators aside, one slip in six characters: `db` is no misspelling of `ci`, nor `web-1` of `web-2`. */
export function nearMiss(word: string, known: Iterable<string>): string | undefined {
  const typed = bare(word);
  const [first = []] = batches(known, MOST_WORDS);
  const near = first
    .filter((each) => each.length <= LONGEST_WORD && each !== word)
    .map((each) => ({ each, count: slips(typed, bare(each)) }))
    .filter(({ count }) => count <= typed.length / 6);
  return near.sort((a, b) => a.count - b.count)[0]?.each;
}
