import { parseDocuments } from './documents.js';
import { invalid } from '../util/errors.js';
import { decodeText } from '../util/json.js';
import { LIMITS } from '../model/limits.js';
import { isObject } from '../util/schema.js';
import { quote } from '../util/text.js';
import { fromAgentCard, isAgentCard } from './agent-card.js';
import { fromConsulService, isConsulService } from './consul-service.js';
import { otherKeys, type Fields, type Imported } from './imported.js';
import { fromMcpServer, isMcpServer } from './mcp-server.js';

export interface FileOptions {
  source: string;
  /** Came from a URL, and so may not make this node run or dial anything. */
  fetched: boolean;
  /** For a Consul service that has a port and no address. */
  ownHost: string;
  /** Fields from the command line. Tags and metadata add to each service's; the others replace them. */
  extra: Fields;
}

export interface ServiceFile {
  services: Fields[];
  copiedIds: (string | null)[];
  notes: string[];
}

const MOST_NOTES = 20;

function lowerKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map((each: unknown) => (isObject(each) ? lowerKeys(each) : each));
  if (!isObject(value) || Object.keys(value).every((key) => key === key.toLowerCase())) return value;
  const lowered = Object.fromEntries(Object.entries(value).map(([key, each]) => [key.toLowerCase(), each]));
  // Two keys that differ only in case are left as they are, to be named as unknown.
  return Object.keys(lowered).length === Object.keys(value).length ? lowered : value;
}

function fromDescriptor({ id, name, tags, description, ttl, metadata }: Fields): Imported {
  return { service: { name, tags, description, ttl, metadata }, copiedId: typeof id === 'string' ? id : undefined };
}

/** Tells the formats apart by content. To add one, add its test and its conversion here. */
function convert(item: unknown, wrapped: boolean, place: string, ownHost: string): Imported {
  if (!isObject(item)) throw invalid(`${place} must be an object with at least a name`);
  if ('providerPubkey' in item) return fromDescriptor(item);
  if (isAgentCard(item)) return fromAgentCard(item);
  if (isMcpServer(item)) return fromMcpServer(item);
  if (isConsulService(item, wrapped)) return fromConsulService(item, place, ownHost);
  const service = lowerKeys(item) as Fields;
  return { service: service.check ? { ...service, check: lowerKeys(service.check) } : service };
}

function withExtra(service: Fields, { tags, metadata, ...replacing }: Fields): Fields {
  const merged = { ...service, ...replacing };
  if (Array.isArray(tags) && Array.isArray(service.tags ?? [])) merged.tags = [service.tags ?? [], tags].flat();
  if (isObject(service.metadata ?? {}) && (metadata || replacing.url)) {
    const { url, ...kept } = (service.metadata ?? {}) as Fields;
    merged.metadata = { ...kept, ...(url !== undefined && !replacing.url && { url }), ...(metadata as Fields) };
  }
  if (isObject(metadata) && 'url' in metadata && !replacing.url) delete merged.url;
  return merged;
}

/** Reads services in any supported format into leyline's own form. The node checks their fields as it does any others. */
export function readServiceFile(bytes: Uint8Array, { source, fetched, ownHost, extra }: FileOptions): ServiceFile {
  const documents = parseDocuments(decodeText(bytes, source), source);
  if (documents.length === 0) throw invalid(`${source} is empty`, 'To say that there are no services, write [].');
  const notes: string[] = [];
  const items = documents.flat().flatMap((document): [item: unknown, wrapped: boolean][] => {
    const wrapper = lowerKeys(document);
    if (!isObject(wrapper) || 'name' in wrapper || !('service' in wrapper || 'services' in wrapper))
      return [[document, false]];
    const others = otherKeys(wrapper, ['service', 'services']);
    if (others.length > 0) notes.push(`not carried over: ${others.join(', ')}`);
    const under = (key: string): [unknown, boolean][] =>
      [wrapper[key] ?? []].flat().map((item) => [item, key === 'service']);
    return [...under('service'), ...under('services')];
  });
  if (items.length > LIMITS.providerServices)
    throw invalid(`${source} lists ${items.length} services; one provider may have ${LIMITS.providerServices}`);
  if (items.length > 1 && extra.name) throw invalid(`--name cannot rename the ${items.length} services in ${source}`);

  const imported = items.map(([item, wrapped], index) =>
    convert(item, wrapped, items.length > 1 ? `${source}: service ${index + 1}` : source, ownHost),
  );
  const copies = new Map<unknown, number>();
  for (const { service, copiedId } of imported)
    if (copiedId) copies.set(service.name, (copies.get(service.name) ?? 0) + 1);

  const services = imported.map(({ service, dropped = [], note, copiedId }) => {
    if (fetched && [service.check ?? []].flat().length > 0) dropped.push('check (a fetched document never brings one)');
    if (fetched) delete service.check;
    // Descriptors have no instance, so several of one name are told apart by their IDs.
    if (copiedId && copies.get(service.name)! > 1) service.instance = copiedId;
    const about = typeof service.name === 'string' ? quote(service.name) : 'a service';
    if (dropped.length > 0) notes.push(`${about}: not carried over: ${dropped.join(', ')}`);
    if (note && !extra.url) notes.push(`${about}: ${note}`);
    return withExtra(service, extra);
  });
  if (notes.length > MOST_NOTES)
    notes.splice(MOST_NOTES, Infinity, `and ${notes.length - MOST_NOTES} more notes like these`);
  return {
    services,
    copiedIds: copies.size > 0 ? imported.map(({ copiedId }) => copiedId ?? null) : [],
    notes: notes.map((note) => `${source}: ${note}`),
  };
}
