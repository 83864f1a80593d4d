import * as v from 'valibot';
import { fields, isObject } from '../util/schema.js';
import { compareText } from '../util/text.js';
import { Tags } from './fields.js';
import { FILTER_LIST, type Searchable, type ServiceTest } from './filters.js';
import type { ServiceQuery } from './types.js';

const entries = Object.fromEntries(FILTER_LIST.map(([field, { schema }]) => [field, v.optional(schema)]));

export const QuerySchema: v.GenericSchema<unknown, ServiceQuery> = fields(entries);
/** On the wire, null means absent, filters that we do not know are ignored, and an empty tag just matches nothing. */
export const WireQuerySchema: v.GenericSchema<unknown, ServiceQuery> = v.pipe(
  v.custom<object>(isObject),
  v.transform((query) => Object.fromEntries(Object.entries(query).filter(([, value]) => value !== null))),
  v.object({ ...entries, tags: v.optional(Tags) }),
);

/** Compiles every filter but `limit`. `provider` must already be a key in hex. */
export function matcher(query: ServiceQuery): ServiceTest {
  const tests = FILTER_LIST.flatMap(([field, filter]) =>
    query[field] === undefined ? [] : (filter.test?.(query[field], query) ?? []),
  );
  return (service) => tests.every((test) => test(service));
}

/** The order of all results: name, provider, ID. */
export function compareServices(a: Searchable, b: Searchable): number {
  return compareText(a.name, b.name) || compareText(a.providerPubkey, b.providerPubkey) || compareText(a.id, b.id);
}
