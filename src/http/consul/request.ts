/** The parameters of a request to Consul's API. */
import { MINUTE, parseDuration } from '../../util/duration.js';
import { invalid } from '../../util/errors.js';
import { fold, quote } from '../../util/text.js';
import { LIMITS } from '../../model/limits.js';

export const DATACENTER = 'dc1';
/** Consul's own default and limit. */
const DEFAULT_WAIT = 5 * MINUTE;
const LONGEST_WAIT = 10 * MINUTE;

const SUPPORTED = ['tag', 'passing', 'index', 'wait'];
/** These choose a server, an order or a layout, and leave the answer's content alone. */
const IGNORED = [
  'stale',
  'consistent',
  'leader',
  'cached',
  'max_stale',
  'near',
  'pretty',
  'token',
  'merge-central-config',
];
/** These have one value here, which narrows nothing. */
const FIXED = new Map(Object.entries({ dc: DATACENTER, ns: 'default', partition: 'default' }));

export interface ConsulRequest {
  /** Folded. An instance must have them all. */
  tags: string[];
  passing: boolean;
  /** The index that the client last saw, or 0. */
  index: number;
  wait: number;
}

function refuseUnsupported(name: string, value: string): void {
  if (SUPPORTED.includes(name) || IGNORED.includes(name) || value === '' || value === FIXED.get(name)) return;
  if (FIXED.has(name)) throw invalid(`parameter ${name} must be ${FIXED.get(name)}, the only one here`);
  throw invalid(`parameter ${quote(name)} is not supported`, 'Narrow the answer with tag and passing.');
}

/** Go's spellings of true and false. A parameter with no value is true. */
function isPassing(value: string | null): boolean {
  if (value === null || /^(0|f|false)$/i.test(value)) return false;
  if (/^(1|t|true|)$/i.test(value)) return true;
  throw invalid('parameter passing must be true or false');
}

export function readRequest(search: string): ConsulRequest {
  const parameters = new URLSearchParams(search);
  for (const [name, value] of parameters) refuseUnsupported(name, value);
  const tags = parameters.getAll('tag').filter(Boolean).map(fold);
  if (tags.length > LIMITS.tags) throw invalid(`parameter tag is given more than ${LIMITS.tags} times`);
  const index = parameters.get('index') || '0';
  if (!/^\d{1,20}$/.test(index)) throw invalid('parameter index must be a whole number');
  const wait = parameters.get('wait') ? parseDuration(parameters.get('wait')!) : 0;
  if (wait === undefined) throw invalid('parameter wait must be a duration such as 30s');
  return {
    tags,
    passing: isPassing(parameters.get('passing')),
    index: Number(index),
    wait: Math.min(wait || DEFAULT_WAIT, LONGEST_WAIT),
  };
}

/** The name that ends a path. */
export function nameIn(last: string): string {
  if (!last) throw invalid('the path must end in a name');
  try {
    return decodeURIComponent(last);
  } catch {
    throw invalid(`${quote(last)} is not validly percent-encoded`);
  }
}
