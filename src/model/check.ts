import * as v from 'valibot';
import { parseHostPort, type HostPort } from '../util/address.js';
import { DAY, MINUTE, SECOND } from '../util/duration.js';
import { Flag, duration, fields, isObject, list, parsed, text, withoutNul, words } from '../util/schema.js';
import { AbsolutePath } from './fields.js';
import { LIMITS } from './limits.js';
import type { CheckInput } from './types.js';

/** A check as registered. `CheckInput` describes its fields. */
export interface Check extends CheckInput {
  interval: number;
  timeout: number;
}

const DEFAULT_INTERVAL = 5 * SECOND;
const DEFAULT_TIMEOUT = 3 * SECOND;
const MOST_CHECKS = 8;
const MOST_IN_A_ROW = 100;
const MOST_HEADERS = 32;
const MOST_ARGUMENTS = 64;
/** The syntax of a method and of a header's name and value: RFC 9110, sections 5.6.2 and 5.5. */
const TOKEN = /^[\w!#$%&'*+.^`|~-]{1,128}$/;
const HEADER_VALUE = /^[\t\x20-\x7e\x80-\xff]{0,8192}$/;

const CHECK_KINDS = ['http', 'tcp', 'grpc', 'cmd'] as const;

/** The fields that only some kinds of check have a use for. */
const KINDS_TAKING = {
  method: ['http'],
  body: ['http'],
  redirects: ['http'],
  headers: ['http', 'grpc'],
  tls: ['grpc', 'tcp'],
  ca: ['http', 'grpc', 'tcp'],
  insecure: ['http', 'grpc', 'tcp'],
  sni: ['http', 'grpc', 'tcp'],
} satisfies Partial<Record<keyof Check, (typeof CHECK_KINDS)[number][]>>;

/** Reads `HOST:PORT[/SERVICE]`. With no service, the question is about the whole server. */
export function parseGrpcTarget(target: string): (HostPort & { service: string }) | undefined {
  const [address = '', ...service] = target.split('/');
  const endpoint = parseHostPort(address);
  return endpoint?.port ? { ...endpoint, service: service.join('/') } : undefined;
}

const isHttpUrl = (url: string): boolean => /^https?:\/\//i.test(url) && URL.canParse(url);

const Argument = v.pipe(parsed(String, 'text'), withoutNul(text(LIMITS.metadataValue)));
const ArgumentList = v.pipe(
  list(Argument, MOST_ARGUMENTS),
  v.check(([program]) => Boolean(program), 'must start with a program'),
);
const ShellCommand = withoutNul(words(LIMITS.metadataValue));

const Headers = v.pipe(
  v.custom<Record<string, unknown>>(isObject, 'must be an object of names and values'),
  v.maxEntries(MOST_HEADERS, `must have at most ${MOST_HEADERS} entries`),
  v.record(
    v.pipe(v.string(), v.regex(TOKEN, 'is not a valid header name')),
    v.pipe(parsed(String, 'text'), v.regex(HEADER_VALUE, 'must be one line of Latin-1 text, up to 8 KiB')),
  ),
);

const InARow = parsed(
  (given) => (/^[1-9]\d*$/.test(given) && Number(given) <= MOST_IN_A_ROW ? Number(given) : undefined),
  `a whole number from 1 to ${MOST_IN_A_ROW}`,
);

function faultOf(check: Check): string | undefined {
  const [kind, other] = CHECK_KINDS.filter((each) => check[each]);
  if (!kind || other) return 'needs exactly one of http, tcp, grpc and cmd';
  for (const [field, kinds] of Object.entries<string[]>(KINDS_TAKING))
    if (field in check && !kinds.includes(kind)) return `has ${field}, which does not apply to a ${kind} check`;
  if (check.ca && check.insecure) return 'has both ca and insecure; give one of them';
  return undefined;
}

const CheckSchema = v.pipe(
  fields({
    http: v.optional(v.pipe(text(LIMITS.metadataValue), v.check(isHttpUrl, 'must be an http:// or https:// URL'))),
    tcp: v.optional(
      v.pipe(
        text(LIMITS.address),
        v.check((value) => !!parseHostPort(value)?.port, 'must be HOST:PORT'),
      ),
    ),
    grpc: v.optional(
      v.pipe(
        text(LIMITS.address),
        v.check((value) => !!parseGrpcTarget(value), 'must be HOST:PORT or HOST:PORT/SERVICE'),
      ),
    ),
    cmd: v.optional(
      v.lazy((input): v.GenericSchema<unknown, string | string[]> =>
        Array.isArray(input) ? ArgumentList : ShellCommand,
      ),
    ),
    interval: v.optional(duration(100, DAY), DEFAULT_INTERVAL),
    timeout: v.optional(duration(10, 10 * MINUTE), DEFAULT_TIMEOUT),
    fails: v.optional(InARow),
    passes: v.optional(InARow),
    method: v.optional(v.pipe(text(32), v.regex(TOKEN, 'must be an HTTP method, such as HEAD'), v.toUpperCase())),
    headers: v.optional(Headers),
    body: v.optional(text(LIMITS.metadataValue)),
    redirects: v.optional(v.picklist(['pass', 'follow', 'fail'], 'must be pass, follow or fail')),
    tls: v.optional(Flag),
    ca: v.optional(AbsolutePath),
    insecure: v.optional(Flag),
    sni: v.optional(words(LIMITS.name)),
  }),
  v.rawCheck(({ dataset, addIssue }) => {
    const fault = dataset.typed && faultOf(dataset.value);
    if (fault) addIssue({ message: fault });
  }),
);

/** One check or a list of them, as a list. */
export const ChecksSchema = v.lazy((input): v.GenericSchema<unknown, Check[]> =>
  Array.isArray(input)
    ? list(CheckSchema, MOST_CHECKS)
    : v.pipe(
        CheckSchema,
        v.transform((check) => [check]),
      ),
);
