/** The `leyline` zone: what each name in it stands for. */
import { isIP } from 'node:net';
import type { Question } from 'dns-packet';
import type { Searchable } from '../model/filters.js';
import type { Endpoint } from '../util/address.js';
import { inSlices } from '../util/slices.js';
import { dnsLabel, fold } from '../util/text.js';
import { RCODE, bodyOf, encodeRecord, type Entry, type Prepared } from './message.js';

const ZONE = 'leyline';
export const TTL_SECONDS = 1;
/** About as many SRV records as the 65,535 bytes of a TCP answer hold. */
const MOST_ENDPOINTS = 1000;
const HOST_NAME = /^([\w-]{1,63}\.)*[\w-]{1,63}\.?$/;
/** Schemes that run over UDP, or may. */
const UDP_SCHEME = /^(udp[46]?|quic|dtls|sip|dns|coaps?|stun|turn|ntp|syslog|statsd)$/;

type Instance = Pick<Searchable, 'name' | 'tags'>;

/** What the zone is made from, as one client may see it. */
export interface ZoneSource<Service extends Instance = Instance> {
  /** The services whose name has this DNS label. */
  find(label: string): Service[];
  /** Whether a name is reserved for others than the service's provider. */
  isBarredFrom(service: Service, name: string): boolean;
  endpointOf(service: Service): Endpoint | undefined;
  /** The addresses of a host name, or none if they are not known. */
  addressesOf(host: string): Promise<string[]>;
  /** Where this server is. */
  address: string;
  /** Whether it is known that a service with this label that is not found is not there. */
  knowsAll(label: string): boolean;
}

interface Selector {
  service: string;
  tag?: string;
}

const base = { name: ZONE, ttl: TTL_SECONDS };
const timers = { serial: 1, refresh: 3600, retry: 600, expire: 86_400, minimum: TTL_SECONDS };
const SOA = { ...base, type: 'SOA', data: { mname: ZONE, rname: ZONE, ...timers } } as const;
const authority = encodeRecord(SOA);

const NO_DATA: Prepared = { rcode: RCODE.ok, answers: [], authority };
const NO_SUCH_NAME: Prepared = { rcode: RCODE.noSuchName, answers: [], authority };
export const NOT_KNOWN: Prepared = { rcode: RCODE.serverFailure, answers: [] };

const answering = (answers: Entry[]): Prepared => (answers.length > 0 ? { rcode: RCODE.ok, answers } : NO_DATA);

/** The records of these addresses that answer a question of this type. */
function addressBodies(addresses: string[], wanted = 'ANY'): Buffer[] {
  return [...new Set(addresses)].flatMap((data) => {
    const type = isIP(data) === 4 ? 'A' : 'AAAA';
    return wanted === type || wanted === 'ANY' ? bodyOf({ ...base, type, data }) : [];
  });
}

const answeringWith = (addresses: string[], type: string): Prepared =>
  answering(addressBodies(addresses, type).map((body) => ({ body })));

/** SRV and NS records must point at a name, so an address gets one that spells it: `10-0-0-5.addr.leyline`. */
function nameOf(host: string): string {
  if (!isIP(host)) return host.replace(/\.$/, '');
  return `${host.replace(/^:/, '0:').replace(/:$/, ':0').replace(/[.:]/g, '-')}.addr.${ZONE}`;
}

/** On the wire a name has a length before its first label and a zero after its last. */
const targetOf = (host: string, addresses: Buffer[]): Entry['target'] => ({
  bytes: nameOf(host).length + 2,
  addresses,
});

/** Ways to read a name: `a.b.service` is the service `b` with the tag `a`, or else a service named `a.b`. */
function selectorsIn(name: string): Selector[] {
  const [, service, tag] = /^_(.+)\._([^.]+?)(?:\.service)?(?:\.dc1)?\.leyline$/.exec(name) ?? [];
  if (service) return [{ service, tag: tag === 'tcp' ? undefined : tag }];
  const [, whole] = /^(.+)\.service(?:\.dc1)?\.leyline$/.exec(name) ?? [];
  if (!whole) return [];
  const dot = whole.lastIndexOf('.');
  return [...(dot < 0 ? [] : [{ service: whole.slice(dot + 1), tag: whole.slice(0, dot) }]), { service: whole }];
}

function named(source: ZoneSource, wanted: string): Instance[] {
  const alike = source.find(dnsLabel(wanted));
  const exact = alike.filter(({ name }) => fold(name) === wanted);
  // Only a true label stands for a name with other characters, or `a.b.service` would also answer for `a-b`.
  return exact.length > 0 || dnsLabel(wanted) !== wanted ? exact : alike;
}

function hasTag(source: ZoneSource, service: Instance, tag: string): boolean {
  if (service.tags.some((each) => fold(each) === tag || dnsLabel(each) === tag)) return true;
  return tag === 'udp' && UDP_SCHEME.test(source.endpointOf(service)?.scheme ?? 'udp');
}

/**
 * By the first reading whose service exists, so that no one can take over a tag of `db` by offering `primary.db`.
 * While `db` has no instance, its reservation still holds the name.
 */
async function select(source: ZoneSource, selectors: Selector[]): Promise<Instance[]> {
  for (const [index, { service, tag }] of selectors.entries()) {
    const passedOver = selectors.slice(0, index);
    const found = named(source, service).filter(
      (each) => !passedOver.some(({ service }) => source.isBarredFrom(each, service)),
    );
    if (found.length === 0) continue;
    if (tag === undefined) return found;
    const tagged: Instance[] = [];
    await inSlices(found, (each) => hasTag(source, each, tag) && tagged.push(each));
    return tagged;
  }
  return [];
}

/** Each host with its ports. Where there are too many, it takes them from a random start. */
function hostsOf(source: ZoneSource, services: Instance[]): Map<string, Set<number>> {
  const hosts = new Map<string, Set<number>>();
  const start = Math.floor(Math.random() * services.length);
  for (let index = 0, taken = 0; index < services.length && taken < MOST_ENDPOINTS; index++) {
    const { host = '', port = 0 } = source.endpointOf(services[(start + index) % services.length]!) ?? {};
    if (!isIP(host) && !HOST_NAME.test(host)) continue;
    hosts.getOrInsertComputed(host, () => new Set()).add(port);
    taken++;
  }
  return hosts;
}

function srvEntries(host: string, ports: Set<number>, addresses: string[]): Entry[] {
  return [...ports]
    .filter((port) => port > 0)
    .map((port, index) => ({
      body: bodyOf({ ...base, type: 'SRV', data: { priority: 1, weight: 1, port, target: nameOf(host) } }),
      target: index === 0 ? targetOf(host, addressBodies(addresses)) : undefined,
    }));
}

async function resolveService(source: ZoneSource, selectors: Selector[], type: string): Promise<Prepared | undefined> {
  const knowsAll = selectors.every(({ service }) => source.knowsAll(dnsLabel(service)));
  const services = await select(source, selectors);
  const hosts = [...hostsOf(source, services)];
  if (hosts.length === 0 && !knowsAll) return NOT_KNOWN;
  if (services.length === 0) return undefined;
  if (!['A', 'AAAA', 'ANY', 'CNAME', 'SRV'].includes(type)) return NO_DATA;

  const addresses = await Promise.all(hosts.map(async ([host]) => (isIP(host) ? [host] : source.addressesOf(host))));
  if (type === 'SRV')
    return answering(hosts.flatMap(([host, ports], index) => srvEntries(host, ports, addresses[index]!)));
  // A name with a CNAME may have nothing beside it (RFC 2181, section 10.1), so several hosts give only their addresses.
  const [alias] = hosts[0] ?? [];
  const isAlias = alias && !isIP(alias) && (hosts.length === 1 || addresses.flat().length === 0);
  if (!isAlias) return answeringWith(addresses.flat(), type);
  const body = bodyOf({ ...base, type: 'CNAME', data: nameOf(alias) });
  return { ...answering([{ body, target: targetOf(alias, addressBodies(addresses.flat(), type)) }]), isAlias };
}

function resolveApex({ address }: ZoneSource, type: string): Prepared {
  if (type === 'SOA' || type === 'ANY') return answering([{ body: bodyOf(SOA) }]);
  if (type !== 'NS') return NO_DATA;
  const body = bodyOf({ ...base, type, data: nameOf(address) });
  return answering([{ body, target: targetOf(address, addressBodies([address])) }]);
}

export async function resolve(question: Question, source: ZoneSource): Promise<Prepared> {
  const name = fold(question.name);
  const { type } = question;
  if (question.class !== 'IN' || (name !== ZONE && !name.endsWith(`.${ZONE}`)))
    return { rcode: RCODE.refused, answers: [] };
  if (name === ZONE) return resolveApex(source, type);

  const selectors = selectorsIn(name);
  const service = selectors.length > 0 ? await resolveService(source, selectors, type) : undefined;
  if (service) return service;
  // These have names below them, so they exist: RFC 8020.
  if (/^(addr\.|(_[^.]+\.)?(service\.)?(dc1\.)?)leyline$/.test(name)) return NO_DATA;
  const spelled = /^([0-9a-f-]+)\.addr\.leyline$/.exec(name)?.[1] ?? '';
  const host = [spelled.replaceAll('-', '.'), spelled.replaceAll('-', ':')].find(isIP);
  return host ? answeringWith([host], type) : NO_SUCH_NAME;
}
