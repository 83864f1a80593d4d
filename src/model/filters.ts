/**
 * Every filter of a query. The command line, HTTP, MCP, the wire and matching all come from this table, so a new
 * filter is an entry here and a field of `ServiceQuery`.
 */
import { fold } from '../util/text.js';
import { LIMITS } from './limits.js';
import { anyTagTest, tagTest } from './tags.js';
import type { ServiceQuery } from './types.js';
import { MOST_WORDS, Words, wordsIn } from './words.js';

/** What a query looks at. */
export interface Searchable {
  readonly id: string;
  readonly name: string;
  readonly providerPubkey: string;
  readonly tags: readonly string[];
  readonly metadata: Readonly<Record<string, string>>;
  /** `fold(name)`, where the holder keeps it ready. */
  readonly foldedName?: string;
  /** Absent where it is kept only within the signed descriptor. */
  readonly description?: string;
  readonly exposed?: boolean;
}

export type ServiceTest = (service: Searchable) => boolean;

/** How a value is typed: repeated or with commas, as repeated `K[=V]`, by its presence, as text, or as a number. */
export type Form = 'list' | 'pairs' | 'switch' | 'text' | 'count';

export interface Filter<Value> {
  /** Its option on the command line, and its parameter in a URL. */
  option: string;
  form: Form;
  /** What stands for the value in the help. */
  placeholder?: string;
  help: string;
  /** For a text: the most characters that it may have, and what else may be wrong with it. */
  longest?: number;
  fault?(text: string): string | undefined;
  /** For a text that is put into lower case. */
  isCaseless?: boolean;
  /** Undefined where the value narrows nothing by itself. */
  test?(value: Value, query: ServiceQuery): ServiceTest | undefined;
}

export const FILTERS: { [Field in keyof Required<ServiceQuery>]: Filter<Required<ServiceQuery>[Field]> } = {
  tags: {
    option: 'tag',
    form: 'list',
    placeholder: 'tag',
    help: 'has any of these tags; * is a wildcard',
    test(patterns, { allTags }) {
      if (patterns.length === 0) return undefined;
      const wanted = allTags ? patterns.map(tagTest) : [anyTagTest(patterns)];
      return ({ tags }) => wanted.every((test) => tags.some(test));
    },
  },
  allTags: { option: 'all-tags', form: 'switch', help: 'has all of the given tags, not any' },
  notTags: {
    option: 'not-tag',
    form: 'list',
    placeholder: 'tag',
    help: 'has none of these tags',
    test(patterns) {
      const unwanted = anyTagTest(patterns);
      return ({ tags }) => !tags.some(unwanted);
    },
  },
  name: {
    option: 'name',
    form: 'text',
    placeholder: 'name',
    help: 'has this in its name, in any letter case',
    longest: LIMITS.name,
    test(name, { exact }) {
      const wanted = fold(name);
      const nameOf = (service: Searchable): string => service.foldedName ?? fold(service.name);
      return exact ? (service) => nameOf(service) === wanted : (service) => nameOf(service).includes(wanted);
    },
  },
  exact: { option: 'exact', form: 'switch', help: 'has the given name as its whole name' },
  text: {
    option: 'text',
    form: 'text',
    placeholder: 'words',
    help: 'has any of these words in its name, tags, description or skills; best match first',
    longest: LIMITS.description,
    fault(given) {
      if (wordsIn(given).length === 0) return 'must hold a word';
      return new Words(given).typed.size > MOST_WORDS ? `must hold at most ${MOST_WORDS} words` : undefined;
    },
    test(given) {
      const wanted = new Words(given);
      return (service) => wanted.countIn(service) > 0;
    },
  },
  metadata: {
    option: 'meta',
    form: 'pairs',
    placeholder: 'k[=v]',
    help: 'has this metadata key, or key and value',
    test(wanted) {
      const pairs = Object.entries(wanted);
      return ({ metadata }) =>
        pairs.every(([key, value]) => (value === null ? Object.hasOwn(metadata, key) : metadata[key] === value));
    },
  },
  provider: {
    option: 'provider',
    form: 'text',
    placeholder: 'key',
    help: 'is signed by this key, peer ID or label',
    longest: 128,
    fault: (key) => (key.trim() ? undefined : 'must not be empty'),
    test: (key) => (service) => service.providerPubkey === key,
  },
  id: {
    option: 'id',
    form: 'text',
    placeholder: 'id',
    help: 'has this ID',
    isCaseless: true,
    fault: (id) => (/^[0-9a-f]{32}$/i.test(id) ? undefined : 'must be 32 hex digits'),
    test: (id) => (service) => service.id === id,
  },
  exposed: {
    option: 'exposed',
    form: 'switch',
    help: 'can be called with "leyline connect"',
    test: (wanted) => (wanted ? ({ exposed }) => exposed === true : undefined),
  },
  limit: { option: 'limit', form: 'count', placeholder: 'n', help: 'list at most this many' },
};

export const FILTER_LIST = Object.entries(FILTERS) as [field: keyof ServiceQuery, filter: Filter<unknown>][];
