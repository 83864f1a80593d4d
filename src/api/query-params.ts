import { invalid } from '../model/errors.js';
import { quote } from '../model/text.js';

/** Filters as they are typed, on a command line or in a URL. */
export interface Filters {
  tag?: string[];
  allTags?: boolean;
  notTag?: string[];
  name?: string;
  meta?: string[];
  provider?: string;
  id?: string;
  limit?: string;
}

/** Splits repeated and comma-separated values alike. An empty one is kept, to be refused and not to match everything. */
export function splitList(values: string[] | undefined): string[] | undefined {
  return values?.flatMap((value) => {
    const parts = value
      .split(',')
      .map((part) => part.trim())
      .filter(Boolean);
    return parts.length > 0 ? parts : [''];
  });
}

/** `K=V` pairs as an object. A bare `K` gets null. */
export function splitPairs(pairs: string[] | undefined): Record<string, string | null> | undefined {
  if (!pairs) return undefined;
  const found = new Map<string, string | null>();
  for (const pair of pairs) {
    const [key = '', ...rest] = pair.split('=');
    const value = rest.length > 0 ? rest.join('=') : null;
    if (found.has(key) && found.get(key) !== value) throw invalid(`meta gives ${quote(key)} two different values`);
    found.set(key, value);
  }
  return Object.fromEntries(found);
}

/** Text that is not a plain number stays text, for the node to refuse by name. */
export function wholeNumber(text: string | undefined): number | string | undefined {
  return text !== undefined && /^-?\d+$/.test(text) ? Number(text) : text;
}

/** A query, not yet checked. To add a filter: here, in `Filters`, and in model/query.ts. */
export function queryFrom({ tag, allTags, notTag, name, meta, provider, id, limit }: Filters): object {
  return {
    tags: splitList(tag),
    allTags,
    notTags: splitList(notTag),
    name,
    metadata: splitPairs(meta),
    provider,
    id,
    limit: wholeNumber(limit),
  };
}

const PARAMETERS = {
  tag: 'tag',
  'all-tags': 'allTags',
  'not-tag': 'notTag',
  name: 'name',
  meta: 'meta',
  provider: 'provider',
  id: 'id',
  limit: 'limit',
} as const;

export function filtersFromUrl(search: string): Filters {
  const filters: Filters = {};
  for (const [parameter, value] of new URLSearchParams(search)) {
    if (!Object.hasOwn(PARAMETERS, parameter))
      throw invalid(`unknown parameter ${quote(parameter)}; expected one of ${Object.keys(PARAMETERS).join(', ')}`);
    const field = PARAMETERS[parameter as keyof typeof PARAMETERS];
    if (field === 'tag' || field === 'notTag' || field === 'meta') (filters[field] ??= []).push(value);
    else if (field in filters) throw invalid(`parameter ${parameter} is given twice`);
    else if (field !== 'allTags') filters[field] = value;
    else if (/^(|true|1|false|0)$/.test(value)) filters.allTags = !/false|0/.test(value);
    else throw invalid(`parameter ${parameter} must be true or false`);
  }
  return filters;
}

export function filtersToUrl(filters: Filters): string {
  const pairs = Object.entries(PARAMETERS).flatMap(([parameter, field]) =>
    [filters[field] ?? []].flat().map((value): [string, string] => [parameter, String(value)]),
  );
  return new URLSearchParams(pairs).toString();
}
