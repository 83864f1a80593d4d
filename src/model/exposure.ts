/** The part of a registration that lets callers reach it. None of it is advertised. */
import * as v from 'valibot';
import { formatHostPort, parseLocalEndpoint } from '../util/address.js';
import { Flag, fields, isObject, oneOrMore, parsed, withoutNul, words } from '../util/schema.js';
import { LIMITS } from './limits.js';

/** Exactly one of `tcp` and `cmd` is set. */
export interface Exposure {
  tcp?: string;
  cmd?: string;
  proxyProtocol?: boolean;
  mcp?: boolean;
}

const MOST_ALLOWED = 1024;

const Backend = parsed((text) => {
  const endpoint = parseLocalEndpoint(text);
  return endpoint?.port ? formatHostPort(endpoint) : undefined;
}, 'HOST:PORT');

const ENTRIES = {
  tcp: v.optional(Backend),
  cmd: v.optional(withoutNul(words(LIMITS.metadataValue))),
  proxyProtocol: v.optional(Flag),
  mcp: v.optional(Flag),
};

function withKnownSpelling(given: Record<string, unknown>): Record<string, unknown> {
  const spell = (key: string): string =>
    Object.keys(ENTRIES).find((known) => known.toLowerCase() === key.toLowerCase() && !(known in given)) ?? key;
  return Object.fromEntries(Object.entries(given).map(([key, value]) => [spell(key), value]));
}

const InFull = v.pipe(
  v.custom<Record<string, unknown>>(isObject),
  v.transform(withKnownSpelling),
  fields(ENTRIES) as v.GenericSchema<Record<string, unknown>, Exposure>,
  v.check(({ tcp, cmd }) => Boolean(tcp) !== Boolean(cmd), 'needs exactly one of an address and a command'),
  v.check(
    ({ tcp, proxyProtocol }) => Boolean(tcp) || !proxyProtocol,
    'can use the PROXY protocol only with an address',
  ),
  v.check(({ mcp, proxyProtocol }) => !mcp || !proxyProtocol, 'cannot ask an MCP server through the PROXY protocol'),
);

const AddressAlone = v.pipe(
  Backend,
  v.transform((tcp): Exposure => ({ tcp })),
);

export const ExposureSchema = v.lazy((input) => (isObject(input) ? InFull : AddressAlone)) as v.GenericSchema<
  unknown,
  Exposure
>;

/** One `WHO`, or a list of them. */
export const AllowSchema = oneOrMore(words(LIMITS.name), MOST_ALLOWED);
