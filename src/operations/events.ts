import * as v from 'valibot';
import { Time } from '../model/fields.js';
import { QuerySchema } from '../model/query.js';
import { fields } from '../util/schema.js';
import { mapInSlices } from '../util/slices.js';
import { operation } from './operation.js';

export const eventOperations = {
  events: operation(
    'read',
    fields({ query: QuerySchema, since: v.optional(Time) }),
    async ({ home }, { query, since }, { signal }) => {
      const events = await home.history.find(home.withProviderKey(query), since, signal);
      const providers = [...new Set(events.map(({ providerPubkey }) => providerPubkey))];
      return {
        items: await mapInSlices(events, (event) => Buffer.from(JSON.stringify(event))),
        labels: Object.fromEntries(providers.map((key) => [key, home.trust.labelOf(key)])),
      };
    },
  ),
};
