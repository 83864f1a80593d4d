import { isServiceUrl } from '../model/url.js';
import { refuseForeign, refuseHcl } from './foreign.js';
import { looksLikeJson, parseDocuments } from './documents.js';
import { invalid } from '../util/errors.js';
import { decodeText } from '../util/json.js';
import { LIMITS } from '../model/limits.js';
import { isObject } from '../util/schema.js';
import { quote } from '../util/text.js';
import { fromAgentCard, isAgentCard } from './agent-card.js';
import { fromConsulService, isConsulService, type ConsulContext } from './consul-service.js';
import { otherKeys, type Fields, type Imported } from './imported.js';
import { fromMcpServer, isMcpServer } from './mcp-server.js';

export interface FileOptions {
  source: string;
  /** The URL that it came from, if any. Such a document may not make this node run or dial anything. */
  fetchedFrom?: string;
  /** Fields from the command line. Tags and metadata add to each service's; the others replace them. */
  extra: Fields;
}

export interface ServiceFile {
  services: Fields[];
  copiedIds: (string | null)[];
  notes: string[];
}

const MOST_NOTES = 20;
const MOST_SHARED_CHECKS = 256;
/** The keys under which a file may list its services. */
const LISTS = ['service', 'services', 'servers'];

function lowerKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map((each: unknown) => (isObject(each) ? lowerKeys(each) : each));
  if (!isObject(value) || Object.keys(value).every((key) => key === key.toLowerCase())) return value;
  const lowered = Object.fromEntries(Object.entries(value).map(([key, each]) => [key.toLowerCase(), each]));
  // Two keys that differ only in case are left as they are, to be named as unknown.
  return Object.keys(lowered).length === Object.keys(value).length ? lowered : value;
}

function fromDescriptor({ id, name, tags, description, ttl, metadata }: Fields): Imported {
  const copiedId = typeof id === 'string' ? id : undefined;
  return { service: { name, tags, description, ttl, metadata }, copiedId, variant: copiedId };
}

/** One service as it stands in a file. */
interface Item extends Pick<ConsulContext, 'wrapped' | 'sharedChecks'> {
  fields: unknown;
}

/** Takes off the wrappers of Consul's files and of the MCP registry's lists. */
function itemsIn(document: unknown, source: string, notes: string[]): Item[] {
  if (isObject(document)) refuseForeign(document, source);
  const wrapper = lowerKeys(document);
  if (!isObject(wrapper) || 'name' in wrapper || !LISTS.some((key) => key in wrapper))
    return [{ fields: document, wrapped: false, sharedChecks: [] }];
  const others = otherKeys(wrapper, [...LISTS, 'check', 'checks']);
  if (others.length > 0) notes.push(`not carried over: ${others.join(', ')}`);
  const under = (key: string): unknown[] => [wrapper[key] ?? []].flat();
  const sharedChecks = [...under('check'), ...under('checks')];
  if (sharedChecks.length > MOST_SHARED_CHECKS)
    throw invalid(
      `${source} has more than ${MOST_SHARED_CHECKS} checks outside its services`,
      'Put each in its service.',
    );
  return LISTS.flatMap((key) => under(key).map((fields) => ({ fields, wrapped: key === 'service', sharedChecks })));
}

/** Tells the formats apart by content. To add one, add its test and its conversion here. */
function convert(fields: unknown, place: string, context: ConsulContext): Imported {
  if (!isObject(fields)) throw invalid(`${place} must be an object with at least a name`);
  if ('providerPubkey' in fields) return fromDescriptor(fields);
  if (isAgentCard(fields)) return fromAgentCard(fields);
  if (isMcpServer(fields)) return fromMcpServer(fields);
  if (isConsulService(fields, context)) return fromConsulService(fields, place, context);
  if (context.sharedChecks.length > 0) throw invalid(`${place} is not Consul's, so its checks must stand inside it`);
  const service = lowerKeys(fields) as Fields;
  return { service: service.check ? { ...service, check: lowerKeys(service.check) } : service };
}

/** A fetched document brings no check and exposes nothing, and a relative URL in it is relative to where it came from. */
function asFetched({ service, dropped = [], ...rest }: Imported, base: string): Imported {
  const { check, expose, allow, ...kept } = service;
  const refused = Object.entries({ check, expose, allow }).filter(([, value]) => [value ?? []].flat().length > 0);
  const absolute = ({ url }: Fields): Fields =>
    typeof url === 'string' && !isServiceUrl(url) && !/[\s:]/.test(url) && URL.canParse(url, base)
      ? { url: new URL(url, base).href }
      : {};
  if (isObject(kept.metadata)) kept.metadata = { ...kept.metadata, ...absolute(kept.metadata) };
  return {
    ...rest,
    service: { ...kept, ...absolute(kept) },
    dropped: [...dropped, ...refused.map(([field]) => `${field} (a fetched document never brings one)`)],
  };
}

/** `url`, `port` and `metadata.url` each say where a service is, so one from the command line replaces them all. */
function withoutPlace({ url, port, scheme, ...service }: Fields, keepsScheme: boolean): Fields {
  if (isObject(service.metadata)) {
    const { url, ...metadata } = service.metadata;
    service.metadata = metadata;
  }
  return keepsScheme ? { ...service, scheme } : service;
}

const givesPlace = ({ url, port, metadata }: Fields): boolean =>
  url !== undefined || port !== undefined || (isObject(metadata) && 'url' in metadata);

function withExtra(given: Fields, extra: Fields): Fields {
  const { tags, metadata, ...replacing } = extra;
  const service = givesPlace(extra) ? withoutPlace(given, extra.port !== undefined) : given;
  const merged = { ...service, ...replacing };
  if (Array.isArray(tags) && Array.isArray(service.tags ?? [])) merged.tags = [service.tags ?? [], tags].flat();
  if (isObject(metadata) && isObject(service.metadata ?? {}))
    merged.metadata = { ...(service.metadata as Fields), ...metadata };
  return merged;
}

/** Descriptors and MCP servers have no instance, so several of one name are told apart by ID or by version. */
function tellApart(imported: Imported[]): void {
  const counts = new Map<unknown, number>();
  const alike = imported.filter(({ variant }) => ['string', 'number'].includes(typeof variant));
  for (const { service } of alike) counts.set(service.name, (counts.get(service.name) ?? 0) + 1);
  for (const { service, variant } of alike) if (counts.get(service.name)! > 1) service.instance = String(variant);
}

function notesOn({ service, dropped = [], note }: Imported, extra: Fields): string[] {
  const about = typeof service.name === 'string' ? quote(service.name) : 'a service';
  return [
    ...(dropped.length > 0 ? [`${about}: not carried over: ${dropped.join(', ')}`] : []),
    ...(note && !givesPlace(extra) ? [`${about}: ${note}`] : []),
  ];
}

function checkPolicy({ fetchedFrom, extra }: FileOptions): ConsulContext['checks'] {
  if (extra.check) return 'replace';
  return fetchedFrom ? 'refuse' : 'carry';
}

/** Reads services in any supported format into leyline's own form. The node checks their fields as it does any others. */
export function readServiceFile(bytes: Uint8Array, options: FileOptions): ServiceFile {
  const { source, fetchedFrom, extra } = options;
  const text = decodeText(bytes, source);
  refuseHcl(text, source);
  const documents = parseDocuments(text, source);
  if (documents.length === 0) throw invalid(`${source} is empty`, 'To say that there are no services, write [].');
  const notes: string[] = [];
  const items = documents.flat().flatMap((document) => itemsIn(document, source, notes));
  if (items.length > LIMITS.providerServices)
    throw invalid(`${source} lists ${items.length} services; one provider may have ${LIMITS.providerServices}`);
  if (items.length > 1 && extra.name) throw invalid(`--name cannot rename the ${items.length} services in ${source}`);

  const common = { isJson: looksLikeJson(text), checks: checkPolicy(options) };
  const imported = items.map(({ fields, ...context }, index) => {
    const place = items.length > 1 ? `${source}: service ${index + 1}` : source;
    const converted = convert(fields, place, { ...context, ...common });
    return fetchedFrom ? asFetched(converted, fetchedFrom) : converted;
  });
  tellApart(imported);
  for (const each of imported) notes.push(...notesOn(each, extra));
  if (notes.length > MOST_NOTES)
    notes.splice(MOST_NOTES, Infinity, `and ${notes.length - MOST_NOTES} more notes like these`);
  return {
    services: imported.map(({ service }) => withExtra(service, extra)),
    copiedIds: imported.some(({ copiedId }) => copiedId) ? imported.map(({ copiedId }) => copiedId ?? null) : [],
    notes: notes.map((note) => `${source}: ${note}`),
  };
}
