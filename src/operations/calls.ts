import * as v from 'valibot';
import { QuerySchema } from '../model/query.js';
import { Caller } from '../node/calls/caller.js';
import { duration, fields } from '../util/schema.js';
import { operation } from './operation.js';

export const callOperations = {
  /** One of the instances that `connect` would call. Fails as `connect` does if there is none. */
  callable: operation(
    'lookup',
    fields({ query: QuerySchema, wait: v.optional(duration(0)) }),
    async (source, { query, wait }, { signal }) => {
      const [first] = await new Caller(source).find(query, { wait, signal });
      return { items: [first!.bytes] };
    },
  ),
};
