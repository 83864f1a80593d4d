/** A query as it is typed, on a command line or in a URL. */
import { splitList, splitPairs, wholeNumber } from '../util/arguments.js';
import { invalid } from '../util/errors.js';
import { quote } from '../util/text.js';
import { FILTER_LIST, type Form } from './filters.js';

/** A query that has yet to be checked, by the node that answers it. */
export type UncheckedQuery = Record<string, unknown>;

const BY_OPTION = new Map(FILTER_LIST.map(([field, { option, form }]) => [option, { field, form }]));
const SWITCHES = new Map(Object.entries({ '': true, true: true, 1: true, false: false, 0: false }));

/** Text that is neither true nor false is left for the schema to refuse. */
export function switchValue(text: string): boolean | string {
  return SWITCHES.get(text) ?? text;
}

function valueOf(option: string, form: Form, texts: string[]): unknown {
  if (form === 'list') return splitList(texts);
  if (form === 'pairs') return splitPairs(texts);
  const [text = '', second] = texts;
  if (second !== undefined) throw invalid(`parameter ${option} is given twice`);
  if (form === 'switch') return switchValue(text);
  return form === 'count' ? wholeNumber(text) : text;
}

export function queryFrom(typed: URLSearchParams): UncheckedQuery {
  const query: UncheckedQuery = {};
  for (const option of new Set(typed.keys())) {
    const filter = BY_OPTION.get(option);
    if (!filter)
      throw invalid(`unknown parameter ${quote(option)}; expected one of ${[...BY_OPTION.keys()].join(', ')}`);
    query[filter.field] = valueOf(option, filter.form, typed.getAll(option));
  }
  return query;
}
