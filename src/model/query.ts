import * as v from 'valibot';
import { LIMITS } from './limits.js';
import { Count, Flag, TagList, fields, mapOf, text, words } from './schema.js';
import { compareText, fold } from './text.js';
import type { ServiceQuery } from './types.js';

const filters = {
  tags: v.optional(TagList),
  allTags: v.optional(Flag),
  notTags: v.optional(TagList),
  name: v.optional(text(LIMITS.name)),
  metadata: v.optional(mapOf(text(LIMITS.metadataKey), v.nullable(text(LIMITS.metadataValue)), LIMITS.metadataEntries)),
  provider: v.optional(words(128)),
  id: v.optional(v.pipe(v.string('must be text'), v.toLowerCase(), v.regex(/^[0-9a-f]{32}$/, 'must be 32 hex digits'))),
  limit: v.optional(Count),
};

export const QuerySchema: v.GenericSchema<unknown, ServiceQuery> = fields(filters);
/** On the wire, filters that we do not know are ignored. */
export const WireQuerySchema: v.GenericSchema<unknown, ServiceQuery> = v.object(filters);

/** What a query looks at. */
export interface Searchable {
  readonly id: string;
  readonly name: string;
  readonly providerPubkey: string;
  readonly tags: readonly string[];
  readonly metadata: Readonly<Record<string, string>>;
  /** `fold(name)`, where the holder keeps it ready. */
  readonly foldedName?: string;
}

/** Tests a tag against a pattern in which `*` stands for any text. It never backtracks. */
export function tagTest(pattern: string): (tag: string) => boolean {
  const [head = '', ...middle] = pattern.split('*');
  const tail = middle.pop();
  if (tail === undefined) return (tag) => tag === pattern;
  return (tag) => {
    if (!tag.startsWith(head) || !tag.endsWith(tail)) return false;
    let position = head.length;
    for (const part of middle) {
      position = tag.indexOf(part, position);
      if (position < 0) return false;
      position += part.length;
    }
    return position <= tag.length - tail.length;
  };
}

export function anyTagTest(patterns: readonly string[]): (tag: string) => boolean {
  const exact = new Set(patterns);
  const wild = patterns.filter((pattern) => pattern.includes('*')).map(tagTest);
  return (tag) => exact.has(tag) || wild.some((test) => test(tag));
}

/** Compiles every filter but `limit`. `provider` must already be a key in hex. */
export function matcher(query: ServiceQuery): (service: Searchable) => boolean {
  const { tags = [], notTags = [], name, metadata = {}, provider, id } = query;
  const tests: ((service: Searchable) => boolean)[] = [];
  if (id) tests.push((service) => service.id === id);
  if (provider) tests.push((service) => service.providerPubkey === provider);
  if (name) {
    const part = fold(name);
    tests.push((service) => (service.foldedName ?? fold(service.name)).includes(part));
  }
  for (const wanted of query.allTags ? tags.map(tagTest) : tags.length > 0 ? [anyTagTest(tags)] : []) {
    tests.push((service) => service.tags.some(wanted));
  }
  if (notTags.length > 0) {
    const unwanted = anyTagTest(notTags);
    tests.push((service) => !service.tags.some(unwanted));
  }
  for (const [key, value] of Object.entries(metadata)) {
    tests.push((service) => (value === null ? Object.hasOwn(service.metadata, key) : service.metadata[key] === value));
  }
  return (service) => tests.every((test) => test(service));
}

/** The order of all results: name, provider, ID. */
export function compareServices(a: Searchable, b: Searchable): number {
  return compareText(a.name, b.name) || compareText(a.providerPubkey, b.providerPubkey) || compareText(a.id, b.id);
}
