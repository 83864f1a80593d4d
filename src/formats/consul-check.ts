/** A Consul check as one of ours that judges as it would. */
import { MINUTE, SECOND, parseDuration } from '../util/duration.js';
import { invalid } from '../util/errors.js';
import { isObject, suggest } from '../util/schema.js';
import { quote } from '../util/text.js';
import { otherKeys, plainKeys, withoutBlanks, type Fields } from './imported.js';

const CONSUL_TIMEOUT = 10 * SECOND;
const LONGEST_TIMEOUT = 10 * MINUTE;
const SHORTEST_INTERVAL = 100;
const NANOSECONDS_PER_MS = 1e6;

const KINDS = ['http', 'tcp', 'grpc'];
/** An import brings no command, and leyline has nothing like the rest. */
const OTHER_KINDS =
  'args scriptargs script shell dockercontainerid ttl udp h2ping osservice aliasservice aliasnode'.split(' ');
const CARRIED = [
  ...KINDS,
  ...'interval timeout method header body disableredirects tlsskipverify tlsservername tcpusetls grpcusetls'.split(' '),
  ...'successbeforepassing failuresbeforecritical serviceid'.split(' '),
];
/** None of these changes whether a check passes. */
const NOT_CARRIED =
  'id checkid name notes status token outputmaxsize failuresbeforewarning deregistercriticalserviceafter h2pingusetls'.split(
    ' ',
  );
const KNOWN = [...CARRIED, ...OTHER_KINDS, ...NOT_CARRIED];
const ALSO_OURS = [...KINDS, 'interval', 'timeout', 'method', 'body'];

const ONLY_OURS = 'cmd fails passes headers redirects tls ca insecure sni'.split(' ');

export const CHECK_HINT = 'Give it a check of your own with --check-http, --check-tcp, --check-grpc or --check-cmd.';

export function isConsulCheck(check: Fields): boolean {
  return Object.keys(plainKeys(check)).some((key) => KNOWN.includes(key) && !ALSO_OURS.includes(key));
}

export function isOwnCheck(check: Fields): boolean {
  return ONLY_OURS.some((key) => key in check);
}

/** Consul's API writes zero, as `0` or `"0s"`, for a duration that was not set, and takes a number as nanoseconds. */
function milliseconds(value: unknown, field: string, source: string): number | undefined {
  if (value === undefined) return undefined;
  const parsed = typeof value === 'string' ? parseDuration(value) : undefined;
  const amount = typeof value === 'number' ? Math.ceil(value / NANOSECONDS_PER_MS) : parsed;
  if (amount === undefined || amount < 0) throw invalid(`${source}: check.${field} must be a duration such as 10s`);
  return amount || undefined;
}

/** Go dials this host when an address is only `:port`. */
function withHost(address: unknown): unknown {
  return typeof address === 'string' ? address.replace(/^(https?:\/\/)?:(?=\d)/i, '$1localhost:') : address;
}

function headersOf(header: unknown): unknown {
  if (!isObject(header)) return header;
  const entries = Object.entries(header).map(([name, values]) => [name, [values].flat().join(', ')] as const);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** The fields that this kind of check uses. Consul ignores those that belong to another. */
function fieldsOf(kind: string, check: Fields): Fields {
  const tls = { insecure: check.tlsskipverify, sni: check.tlsservername };
  if (kind !== 'http') return check[`${kind}usetls`] ? { tls: true, ...tls } : {};
  const redirects = check.disableredirects ? 'fail' : 'follow';
  return { method: check.method, headers: headersOf(check.header), body: check.body, redirects, ...tls };
}

const isSet = (value: unknown): boolean =>
  Boolean(value) && value !== '0s' && !(Array.isArray(value) && value.length === 0);

/** Throws for a check that cannot be carried over: without it, a dead service would be advertised. */
export function fromConsulCheck(original: Fields, source: string, dropped: string[]): Fields[] {
  const check = Object.fromEntries(Object.entries(plainKeys(original)).filter(([, value]) => isSet(value)));
  if (Object.keys(check).length === 0) return [];
  const [unknown] = otherKeys(check, KNOWN);
  if (unknown !== undefined)
    throw invalid(`${source}: check has the unknown field ${quote(unknown)}; ${suggest(unknown, KNOWN)}`);
  const other = OTHER_KINDS.find((kind) => kind in check);
  if (other) throw invalid(`${source}: its ${other} check cannot be carried over from Consul`, CHECK_HINT);
  const [kind, second] = KINDS.filter((each) => each in check);
  if (!kind || second) throw invalid(`${source}: each check needs exactly one of http, tcp and grpc`);

  dropped.push(...otherKeys(check, CARRIED, 'check.'));
  const interval = milliseconds(check.interval, 'interval', source);
  return [
    withoutBlanks({
      [kind]: withHost(check[kind]),
      interval: interval && Math.max(interval, SHORTEST_INTERVAL),
      timeout: Math.min(milliseconds(check.timeout, 'timeout', source) ?? CONSUL_TIMEOUT, LONGEST_TIMEOUT),
      fails: check.failuresbeforecritical,
      passes: check.successbeforepassing,
      ...fieldsOf(kind, check),
    }),
  ];
}
