import * as v from 'valibot';
import { Count, Flag, fields, isObject, mapOf, text } from '../util/schema.js';
import { compareText } from '../util/text.js';
import { TagList, Tags } from './fields.js';
import { LIMITS } from './limits.js';
import { FILTER_LIST, type Filter, type Searchable, type ServiceTest } from './filters.js';
import type { ServiceQuery } from './types.js';

const SCHEMAS = {
  list: TagList,
  pairs: mapOf(text(LIMITS.metadataKey), v.nullable(text(LIMITS.metadataValue)), LIMITS.metadataEntries),
  switch: Flag,
  count: Count,
};

/** Not in the table itself, which every command loads. */
function schemaOf({ form, longest = Infinity, isCaseless, fault = () => undefined }: Filter<unknown>): v.GenericSchema {
  if (form !== 'text') return SCHEMAS[form];
  return v.pipe(
    text(longest),
    v.check(
      (given) => !fault(given),
      ({ input }) => fault(input)!,
    ),
    v.transform((given) => (isCaseless ? given.toLowerCase() : given)),
  );
}

const entries = Object.fromEntries(FILTER_LIST.map(([field, filter]) => [field, v.optional(schemaOf(filter))]));

export const QuerySchema: v.GenericSchema<unknown, ServiceQuery> = fields(entries);
/** On the wire, null means absent, filters that we do not know are ignored, and an empty tag just matches nothing. */
export const WireQuerySchema: v.GenericSchema<unknown, ServiceQuery> = v.pipe(
  v.custom<object>(isObject),
  v.transform((query) => Object.fromEntries(Object.entries(query).filter(([, value]) => value !== null))),
  v.object({ ...entries, tags: v.optional(Tags) }),
);

/** Compiles every filter but `limit`. `provider` must already be a key in hex. */
export function matcher(query: ServiceQuery): ServiceTest {
  const tests: ServiceTest[] = [];
  for (const [field, filter] of FILTER_LIST) {
    const test = query[field] === undefined ? undefined : filter.test?.(query[field], query);
    if (test) tests.push(test);
  }
  return (service) => tests.every((test) => test(service));
}

/** The order of all results: name, provider, ID. */
export function compareServices(a: Searchable, b: Searchable): number {
  return compareText(a.name, b.name) || compareText(a.providerPubkey, b.providerPubkey) || compareText(a.id, b.id);
}
