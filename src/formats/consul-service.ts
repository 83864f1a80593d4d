import { formatHostPort } from '../util/address.js';
import { invalid } from '../util/errors.js';
import { isObject, suggest } from '../util/schema.js';
import { quote } from '../util/text.js';
import { objectsIn, otherKeys, withoutBlanks, type Fields, type Imported } from './imported.js';

const CARRIED = ['name', 'id', 'tags', 'address', 'port', 'meta', 'check', 'checks'];
const NOT_CARRIED = [
  'kind',
  'taggedaddresses',
  'ports',
  'socketpath',
  'enabletagoverride',
  'connect',
  'proxy',
  'weights',
  'token',
  'namespace',
  'partition',
  'locality',
];
const KNOWN = [...CARRIED, ...NOT_CARRIED];
const ONLY_CONSUL = KNOWN.filter((key) => !['name', 'tags', 'check'].includes(key));
const ONLY_LEYLINE = ['description', 'metadata', 'url', 'instance', 'ttl'];

/** Consul's files use `snake_case` and its HTTP API `CamelCase`. */
function plainKeys(object: Fields): Fields {
  return Object.fromEntries(
    Object.entries(object).map(([key, value]) => [key.toLowerCase().replaceAll('_', ''), value]),
  );
}

/** @param wrapped whether it stood under Consul's own `service` key. */
export function isConsulService(document: Fields, wrapped: boolean): boolean {
  const keys = Object.keys(document).map((key) => key.toLowerCase().replaceAll('_', ''));
  return !keys.some((key) => ONLY_LEYLINE.includes(key)) && (wrapped || keys.some((key) => ONLY_CONSUL.includes(key)));
}

function fromCheck(original: Fields, dropped: string[]): Fields[] {
  const check = withoutBlanks(plainKeys(original));
  const { http, tcp, interval, timeout, method } = check;
  if (!http && !tcp) {
    const kind = ['args', 'script', 'ttl', 'grpc', 'udp', 'h2ping'].find((each) => each in check) ?? 'other';
    if (Object.keys(check).length > 0) dropped.push(`its ${kind} check (it is advertised without one)`);
    return [];
  }
  dropped.push(
    ...otherKeys(check, ['http', 'tcp', 'interval', 'timeout', ...(method === 'GET' ? ['method'] : [])], 'check.'),
  );
  return [{ http, tcp, interval, timeout }];
}

/** A Consul service definition. With a port and no address, Consul means the agent's own host, and so do we. */
export function fromConsulService(original: Fields, source: string, ownHost: string): Imported {
  const service = plainKeys(original);
  const [unknown] = otherKeys(service, KNOWN);
  if (unknown !== undefined)
    throw invalid(`${source} has the unknown field ${quote(unknown)}; ${suggest(unknown, KNOWN)}`);
  const { name, id, tags, meta, address, port } = withoutBlanks(service);
  const portNumber = typeof port === 'number' || typeof port === 'string' ? Number(port) : port === undefined ? 0 : NaN;
  if (!Number.isInteger(portNumber) || portNumber < 0 || portNumber > 65_535)
    throw invalid(`${source}: port must be a number from 0 to 65535`);
  if (address !== undefined && typeof address !== 'string') throw invalid(`${source}: address must be text`);
  const checks = [service.check ?? [], service.checks ?? []].flat();
  if (!checks.every(isObject)) throw invalid(`${source}: each check must be an object`);

  const dropped = otherKeys(service, CARRIED);
  const check = objectsIn(checks).flatMap((each) => fromCheck(each, dropped));
  // Consul does not say what a port speaks. An HTTP check on that same port does.
  const checked = check
    .map(({ http }) => (typeof http === 'string' && URL.canParse(http) ? new URL(http) : undefined))
    .find((url) => url?.port === String(portNumber));
  const endpoint = formatHostPort({ host: address ?? ownHost, port: portNumber }).replace(/:0$/, '');
  const url =
    (address || portNumber) && !(isObject(meta) && 'url' in meta)
      ? `${checked?.protocol ?? 'tcp:'}//${endpoint}`
      : undefined;
  return {
    service: { name, tags, metadata: meta, url, instance: id, check },
    dropped,
    note: url && !address ? `it has a port but no address, so its url is ${url} (--url sets another)` : undefined,
  };
}
