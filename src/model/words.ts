/** What a search by text looks for, and where. */
import { stemmer } from 'stemmer';
import { withoutAccents } from '../util/text.js';
import type { Searchable } from './filters.js';

export type TextField = 'name' | 'tags' | 'description' | 'skills';

export const MOST_WORDS = 64;
/** A word shorter than this must match whole, or `go` would find `google`. */
const SHORTEST_ROOT = 3;
/** Left out of a query that has other words, since nearly every description would match. */
const COMMON = new Set(
  'a an and any are as at be by can do does for from i in is it me my of on or that the to what which who with'.split(
    ' ',
  ),
);
/** Chinese and Japanese put no spaces between words, so each of their characters counts as one. */
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]`;
/** Text and not a literal, whose Unicode tables every command would load as it starts. */
const WORD = String.raw`${UNSPACED}|(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}])+`;

/** Without letter case or accents. */
function plain(text: string): string {
  return withoutAccents(text).toLowerCase();
}

export function wordsIn(text: string): string[] {
  return plain(text).match(new RegExp(WORD, 'gu')) ?? [];
}

/** The part that a word shares with its other forms: `translat` for `translation`. */
function rootOf(word: string): string {
  const stem = stemmer(word);
  let length = 0;
  while (length < stem.length && stem[length] === word[length]) length++;
  return length < SHORTEST_ROOT ? word : word.slice(0, length);
}

/** The texts of a service that are searched. A description is not kept decoded, since nothing else needs it. */
export function textsOf({
  name,
  tags,
  metadata,
  description,
  bytes,
}: Searchable & { bytes?: Buffer }): Record<TextField, string> {
  const skills = Object.entries(metadata).filter(([key]) => key.startsWith('skill.'));
  return {
    name,
    tags: tags.join(' '),
    description: description ?? (bytes ? (JSON.parse(bytes.toString()) as { description: string }).description : ''),
    skills: skills.map(([, value]) => value).join(' '),
  };
}

/** The words of a query. A service matches if it has any of them, in any of its forms. */
export class Words {
  readonly typed: ReadonlySet<string>;
  readonly roots: string[];

  constructor(text: string) {
    const all = wordsIn(text);
    const telling = all.filter((word) => !COMMON.has(word));
    this.typed = new Set(telling.length > 0 ? telling : all);
    this.roots = [...new Set([...this.typed].map(rootOf))];
  }

  /** The roots of which a service's word is a form. */
  rootsOf(word: string, among = this.roots): string[] {
    return among.filter((root) => (root.length < SHORTEST_ROOT ? word === root : word.startsWith(root)));
  }

  /** How many of the query's words the service has. */
  countIn(service: Searchable): number {
    const text = plain(Object.values(textsOf(service)).join(' '));
    // Most services have none, which is far quicker to see than to cut their text into words.
    const likely = this.roots.filter((root) => text.includes(root));
    const words = likely.length > 0 ? (text.match(new RegExp(WORD, 'gu')) ?? []) : [];
    return new Set(words.flatMap((word) => this.rootsOf(word, likely))).size;
  }
}
