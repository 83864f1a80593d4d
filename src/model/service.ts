import * as v from 'valibot';
import { DEFAULT_TTL, LIMITS } from './limits.js';
import { ChecksSchema, type Check } from './check.js';
import { duration, fields, isObject, read, text, words, type Source } from '../util/schema.js';
import { TagList } from './fields.js';
import { DEFAULT_SCHEME, urlFault, urlFields } from './url.js';
import { quote } from '../util/text.js';
import { AllowSchema, ExposureSchema, type Exposure } from './exposure.js';

/** The part of a descriptor that a user chooses. */
export interface ServiceContent {
  name: string;
  tags: string[];
  description: string;
  ttl: number;
  metadata: Record<string, string>;
  /** With a port, `metadata.url` is made from the node's address each time that the service is signed. */
  port?: number;
  scheme?: string;
  /** A descriptor says only that there is one. */
  expose?: Exposure;
}

/** The part of a descriptor that depends on where its node is. */
export interface Located {
  metadata: Record<string, string>;
  /** Given with a URL that works only on the provider's host, so that other nodes there can tell that they share it. */
  host?: string;
}

/** A service as registered: checked, with every default filled in. */
export interface Service extends ServiceContent {
  instance?: string;
  check?: Check[];
  /** Set by the node, on what is registered on its app socket. */
  byApp?: true;
  /** Who may call it. Given exactly when it is exposed. */
  allow?: string[];
}

/** What signing adds to a service: ID, keys, date, signature and the node's addresses. */
const ENVELOPE_BYTES = 512;
const ADDRESS_BYTES = 3584;
/** The longest URL that a port can become. */
const URL_BYTES = 320;

function metadataFault(entries: [string, unknown][]): string | undefined {
  if (entries.length > LIMITS.metadataEntries)
    return `has ${entries.length} entries; the limit is ${LIMITS.metadataEntries}`;
  for (const [key, value] of entries) {
    if (key === '' || key.length > LIMITS.metadataKey)
      return `key ${quote(key)} must be 1 to ${LIMITS.metadataKey} characters long`;
    if (!['string', 'number', 'boolean'].includes(typeof value))
      return `${quote(key)} must be text, a number or a boolean`;
    if (String(value).length > LIMITS.metadataValue)
      return `${quote(key)} is longer than the limit of ${LIMITS.metadataValue} characters`;
    if (!key.isWellFormed() || !String(value).isWellFormed()) return `${quote(key)} is not valid Unicode`;
  }
  return undefined;
}

/** By code point, as `jq -S` sorts, so that a descriptor still verifies after passing through it. */
function byCodePoint([a]: [string, unknown], [b]: [string, unknown]): number {
  let index = 0;
  while (index < a.length && a[index] === b[index]) index++;
  return (a.codePointAt(index) ?? -1) - (b.codePointAt(index) ?? -1);
}

export function sortedMetadata(entries: [string, unknown][]): Record<string, string> {
  return Object.fromEntries(entries.sort(byCodePoint).map(([key, value]) => [key, String(value)]));
}

const ServiceSchema = v.pipe(
  fields({
    name: words(LIMITS.name),
    tags: v.optional(TagList, () => []),
    description: v.optional(text(LIMITS.description), ''),
    ttl: v.optional(duration(LIMITS.minTtl, LIMITS.maxTtl), DEFAULT_TTL),
    metadata: v.optional(v.custom<Record<string, unknown>>(isObject, 'must be an object of keys and values')),
    ...urlFields,
    instance: v.optional(words(LIMITS.name)),
    check: v.optional(ChecksSchema),
    expose: v.optional(ExposureSchema),
    allow: v.optional(AllowSchema),
  }),
  v.forward(
    v.check(
      ({ expose, allow }) => !expose || Boolean(allow?.length),
      'is needed to expose a service: give a key, a name, role:ROLE or fleet',
    ),
    ['allow'],
  ),
  v.forward(
    v.check(({ expose, allow }) => Boolean(expose) || !allow?.length, 'applies only to a service that is exposed'),
    ['allow'],
  ),
  v.rawTransform(({ dataset, addIssue, NEVER }): Service => {
    const { name, tags, description, ttl, metadata, url, port, scheme, instance, check, expose, allow } = dataset.value;
    const entries = Object.entries(url ? { ...metadata, url } : (metadata ?? {}));
    // The URL that a port becomes takes an entry too.
    const tooMuch = metadataFault(port ? [...entries, ['url', '']] : entries);
    const fault = tooMuch ? { key: 'metadata', message: tooMuch } : urlFault(dataset.value);
    if (fault) {
      const { key, message } = fault;
      addIssue({ message, path: [{ type: 'unknown', origin: 'value', input: dataset.value, key, value: undefined }] });
      return NEVER;
    }
    const service: Service = { name, tags: [...new Set(tags)], description, ttl, metadata: sortedMetadata(entries) };
    if (port) Object.assign(service, { port, scheme: scheme ?? DEFAULT_SCHEME });
    if (instance) service.instance = instance;
    if (check?.length) service.check = check;
    return expose ? { ...service, expose, allow } : service;
  }),
  v.check(
    (service) => signedSize(service) + ADDRESS_BYTES <= LIMITS.descriptorBytes,
    `is too large: signed, it would pass the limit of ${LIMITS.descriptorBytes / 1024} KiB`,
  ),
);

export function readService(input: unknown, source: Source): Service {
  return read(ServiceSchema, input, source);
}

/** About how many bytes the service's descriptor takes, without addresses. */
export function signedSize({ name, tags, description, metadata, port }: ServiceContent): number {
  return (
    Buffer.byteLength(JSON.stringify([name, tags, description, metadata])) + ENVELOPE_BYTES + (port ? URL_BYTES : 0)
  );
}

/** As many of a node's addresses as every descriptor has room for. */
export function addressesThatFit(addresses: string[]): string[] {
  let room = ADDRESS_BYTES;
  return addresses.slice(0, LIMITS.addresses).filter((address) => (room -= address.length + 3) >= 0);
}

/** Name plus instance identify a registration on a node. */
export function registrationKey({ name, instance }: Pick<Service, 'name' | 'instance'>): string {
  return JSON.stringify([name, instance]);
}
