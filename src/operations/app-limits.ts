/**
 * What other users' programs may ask on the app socket. Everything is refused unless it is listed here, so a new
 * operation, argument or field stays the operator's until someone has decided that it is safe.
 */
import type { CheckInput, ServiceInput } from '../model/types.js';
import { LeylineError } from '../util/errors.js';
import { isObject } from '../util/schema.js';
import { quote } from '../util/text.js';
import type { OperationName } from './index.js';

/** Each operation with the arguments that it may have. */
const OPERATIONS = new Map<OperationName, string[]>([
  ['discover', ['query', 'min', 'wait', 'explain', 'prometheus', 'resolve']],
  ['local', ['query']],
  ['labels', ['keys']],
  ['status', []],
  ['register', ['origin', 'dryRun']],
  ['unregister', ['service', 'instance']],
  ['drain', ['service', 'instance', 'reason']],
  ['undrain', ['service', 'instance']],
]);

const SERVICE_FIELDS: (keyof ServiceInput)[] = [
  'name',
  'instance',
  'tags',
  'description',
  'ttl',
  'metadata',
  'url',
  'port',
  'scheme',
  'check',
];

/** None of these has the node run a command, read a file, or send more than a GET. */
const CHECK_FIELDS: (keyof CheckInput)[] = [
  'http',
  'tcp',
  'grpc',
  'interval',
  'timeout',
  'fails',
  'passes',
  'headers',
  'redirects',
  'tls',
  'insecure',
  'sni',
];

export function notForApps(what: string): LeylineError {
  return new LeylineError(
    'refused',
    `${what} is not allowed on the app socket`,
    'Run this as the user who runs the node, without LEYLINE_SOCKET.',
  );
}

/** An empty list is as good as absent. What is not an object is left for its schema to refuse. */
function refuseOthers(given: unknown, allowed: string[], what: string): void {
  for (const [key, value] of Object.entries(isObject(given) ? given : {})) {
    const isAbsent = value === null || (Array.isArray(value) && value.length === 0);
    if (!isAbsent && !allowed.includes(key)) throw notForApps(`${what} ${quote(key)}`);
  }
}

/** Throws unless an app may ask for this. It takes the request as it came, before anything has acted on it. */
export function screenForApp(name: string, args: unknown, items: unknown[]): void {
  const allowed = OPERATIONS.get(name as OperationName);
  if (!allowed) throw notForApps(quote(name));
  refuseOthers(args, allowed, 'the option');
  for (const service of name === 'register' ? items.filter(isObject) : []) {
    refuseOthers(service, SERVICE_FIELDS, 'a service with');
    for (const check of [service.check].flat()) refuseOthers(check, CHECK_FIELDS, 'a check with');
  }
}
