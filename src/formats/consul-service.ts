import { endpointOf, formatHostPort } from '../util/address.js';
import { invalid } from '../util/errors.js';
import { isObject, suggest } from '../util/schema.js';
import { quote } from '../util/text.js';
import { CHECK_HINT, fromConsulCheck, isConsulCheck, isOwnCheck } from './consul-check.js';
import { objectsIn, otherKeys, plainKeys, withoutBlanks, type Fields, type Imported } from './imported.js';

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
const ONLY_CONSUL = KNOWN.filter((key) => !['name', 'tags', 'check', 'port'].includes(key));
const ONLY_LEYLINE = ['description', 'metadata', 'url', 'instance', 'ttl', 'scheme', 'expose', 'allow'];

export interface ConsulContext {
  /** Whether it stood under Consul's own `service` key. */
  wrapped: boolean;
  /** Consul reads no YAML. */
  isJson: boolean;
  /** The checks that stood beside it in the file. Those that name no service are the host's, and count for all. */
  sharedChecks: unknown[];
  /** `replace` where the command line gives others, and `refuse` in a document that may bring none. */
  checks: 'carry' | 'replace' | 'refuse';
}

export function isConsulService(document: Fields, { wrapped, isJson, sharedChecks }: ConsulContext): boolean {
  const service = plainKeys(document);
  const has = (key: string): boolean => key in service;
  if (ONLY_LEYLINE.some(has) || objectsIn(service.check).some(isOwnCheck)) return false;
  const hasItsChecks = sharedChecks.length > 0 || objectsIn(service.check).some(isConsulCheck);
  return wrapped || hasItsChecks || ONLY_CONSUL.some(has) || (isJson && has('port'));
}

function checksOf(service: Fields, source: string, context: ConsulContext, dropped: string[]): Fields[] {
  if (context.checks === 'replace') return [];
  const isFor = (check: unknown): boolean => {
    const id = isObject(check) && plainKeys(check).serviceid;
    return !id || id === (service.id || service.name);
  };
  const given = [service.check ?? [], service.checks ?? [], context.sharedChecks.filter(isFor)].flat();
  if (!given.every(isObject)) throw invalid(`${source}: each check must be an object`);
  const checks = given.flatMap((each) => fromConsulCheck(each, source, dropped));
  if (checks.length > 0 && context.checks === 'refuse')
    throw invalid(
      `${source} has a check, and a fetched document never brings one`,
      `Save the file first. Or: ${CHECK_HINT}`,
    );
  return checks;
}

/** Consul does not say what a port speaks. An HTTP check on that same port does. */
function schemeOf(port: number, checks: Fields[]): string {
  const checked = checks.map(({ http }) => (typeof http === 'string' ? endpointOf(http) : undefined));
  return checked.find((endpoint) => endpoint?.port === port)?.scheme ?? 'tcp';
}

/** With a port and no address, Consul means the agent's own host, and so do we. */
function placeOf(address: string | undefined, port: number, scheme: string): Fields {
  if (address) return { url: `${scheme}://${formatHostPort({ host: address, port }).replace(/:0$/, '')}` };
  return port ? { port, scheme } : {};
}

export function fromConsulService(original: Fields, source: string, context: ConsulContext): Imported {
  const service = plainKeys(original);
  const [unknown] = otherKeys(service, KNOWN);
  if (unknown !== undefined)
    throw invalid(`${source} has the unknown field ${quote(unknown)}; ${suggest(unknown, KNOWN)}`);
  const { name, id, tags, meta, address, port: givenPort = 0 } = withoutBlanks(service);
  const port = ['number', 'string'].includes(typeof givenPort) ? Number(givenPort) : NaN;
  if (!Number.isInteger(port) || port < 0 || port > 65_535)
    throw invalid(`${source}: port must be a number from 0 to 65535`);
  if (address !== undefined && typeof address !== 'string') throw invalid(`${source}: address must be text`);

  const dropped = otherKeys(service, CARRIED);
  const check = checksOf(service, source, context, dropped);
  const place = isObject(meta) && 'url' in meta ? {} : placeOf(address, port, schemeOf(port, check));
  return {
    service: { name, tags, metadata: meta, ...place, instance: id, check },
    dropped,
    note: place.port ? "it has a port but no address, so its url follows this host's (--url sets another)" : undefined,
  };
}
