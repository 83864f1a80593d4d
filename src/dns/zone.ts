/** The `leyline` zone: from a DNS query's bytes to its answer's, with no I/O. */
import { isIP } from 'node:net';
import packet, { type Answer, type Packet, type Question } from 'dns-packet';
import { endpointOf, type HostPort } from '../util/address.js';
import type { Searchable } from '../model/filters.js';
import { dnsLabel, fold } from '../util/text.js';

const ZONE = 'leyline';
const TTL_SECONDS = 1;
/** Keeps any answer well inside the 65,535 bytes that TCP allows. */
const MOST_ENDPOINTS = 100;
const HEADER_BYTES = 12;
/** RFC 1035, section 4.2.1, and the size agreed on DNS flag day 2020. */
const UDP_BYTES = { plain: 512, most: 1232 };
const RCODE = { ok: 0, formatError: 1, serverFailure: 2, noSuchName: 3, notImplemented: 4, refused: 5 };
const HOST_NAME = /^([\w-]{1,63}\.)*[\w-]{1,63}\.?$/;

/** Gives the services whose name has this DNS label. */
export type FindByLabel = (label: string) => Searchable[];

interface Resolution {
  rcode: number;
  answers?: Answer[];
  additionals?: Answer[];
}

const SOA: Answer = {
  type: 'SOA',
  name: ZONE,
  ttl: TTL_SECONDS,
  data: { mname: ZONE, rname: ZONE, serial: 1, refresh: 3600, retry: 600, expire: 86_400, minimum: TTL_SECONDS },
};

function addressRecord(name: string, host: string): Answer {
  return { type: isIP(host) === 4 ? 'A' : 'AAAA', name, ttl: TTL_SECONDS, data: host };
}

/** An SRV record must point at a name, so an address gets one that spells it: `10-0-0-5.addr.leyline`. */
function nameOf(host: string): string {
  return isIP(host) ? `${host.replace(/^:/, '0:').replace(/:$/, ':0').replace(/[.:]/g, '-')}.addr.${ZONE}` : host;
}

function endpointsOf(services: Searchable[]): HostPort[] {
  const endpoints = new Map<string, HostPort>();
  // From a random start, so that clients that take the first answer are spread over all of them.
  const start = Math.floor(Math.random() * services.length);
  for (let index = 0; index < services.length && endpoints.size < MOST_ENDPOINTS; index++) {
    const endpoint = endpointOf(services[(start + index) % services.length]!.metadata.url);
    if (endpoint && (isIP(endpoint.host) || HOST_NAME.test(endpoint.host)))
      endpoints.set(`${endpoint.host} ${endpoint.port}`, endpoint);
  }
  return [...endpoints.values()];
}

function resolveService({ name, type }: Question, wanted: string, find: FindByLabel): Resolution {
  const alike = find(dnsLabel(wanted));
  const exact = alike.filter((service) => fold(service.name) === wanted);
  // Only a true label stands for a name with other characters, or `a.b.service` would also answer for `a-b`.
  const services = exact.length > 0 || dnsLabel(wanted) !== wanted ? exact : alike;
  if (services.length === 0) return { rcode: RCODE.noSuchName };
  const endpoints = endpointsOf(services);
  const addresses = [...new Set(endpoints.map(({ host }) => host).filter(isIP))];
  if (type === 'SRV') {
    const answers = endpoints
      .filter(({ port }) => port > 0)
      .map(({ host, port }): Answer => ({
        type,
        name,
        ttl: TTL_SECONDS,
        data: { priority: 1, weight: 1, port, target: nameOf(host) },
      }));
    return { rcode: RCODE.ok, answers, additionals: addresses.map((host) => addressRecord(nameOf(host), host)) };
  }
  // A name that has a CNAME may have only one, and no addresses beside it: RFC 2181, section 10.1.
  const alias = addresses.length === 0 && ['A', 'AAAA', 'CNAME'].includes(type) ? endpoints[0]?.host : undefined;
  if (alias) return { rcode: RCODE.ok, answers: [{ type: 'CNAME', name, ttl: TTL_SECONDS, data: alias }] };
  return {
    rcode: RCODE.ok,
    answers: addresses.map((host) => addressRecord(name, host)).filter((record) => record.type === type),
  };
}

function resolve(question: Question, find: FindByLabel): Resolution {
  const name = fold(question.name);
  if (question.class !== 'IN' || (name !== ZONE && !name.endsWith(`.${ZONE}`))) return { rcode: RCODE.refused };
  if (name === ZONE) return { rcode: RCODE.ok, answers: question.type === 'SOA' ? [SOA] : [] };
  // These have names below them, so they exist: RFC 8020.
  if (/^(addr|service|_tcp\.service)\.leyline$/.test(name)) return { rcode: RCODE.ok };

  const [, rfc2782, plain] = /^(?:_(.+)\._tcp|(.+))\.service\.leyline$/.exec(name) ?? [];
  const wanted = rfc2782 ?? plain;
  if (wanted) return resolveService(question, wanted, find);
  const spelled = /^([0-9a-f-]+)\.addr\.leyline$/.exec(name)?.[1] ?? '';
  const host = [spelled.replaceAll('-', '.'), spelled.replaceAll('-', ':')].find(isIP);
  return host
    ? { rcode: RCODE.ok, answers: [addressRecord(question.name, host)].filter(({ type }) => type === question.type) }
    : { rcode: RCODE.noSuchName };
}

/** A resolver caches "no such name" and "no data", so a node that is starting or cut off says neither. */
function unlessInDoubt(resolution: Resolution, isCurrent: boolean): Resolution {
  const isEmpty = resolution.rcode !== RCODE.refused && !resolution.answers?.length;
  return isEmpty && !isCurrent ? { rcode: RCODE.serverFailure } : resolution;
}

function decode(bytes: Buffer): Packet | undefined {
  try {
    const query = packet.decode(bytes);
    // A label with a dot or with bytes that are not UTF-8 would be echoed as another name.
    const echo = packet.encode({ questions: query.questions }).subarray(HEADER_BYTES);
    return query.questions?.length === 1 &&
      echo.subarray(0, -4).equals(bytes.subarray(HEADER_BYTES, HEADER_BYTES + echo.length - 4))
      ? query
      : undefined;
  } catch {
    return undefined;
  }
}

/** Undefined for bytes that deserve no answer, such as another server's reply. */
export function answerQuery(
  bytes: Buffer,
  transport: 'udp' | 'tcp',
  find: FindByLabel,
  isCurrent = true,
): Buffer | undefined {
  if (bytes.length < HEADER_BYTES || bytes[2]! & 0x80) return undefined;
  const opcode = bytes.readUInt16BE(2) & 0x7800;
  const query = decode(bytes);
  const {
    rcode,
    answers = [],
    additionals = [],
  } = opcode
    ? { rcode: RCODE.notImplemented }
    : query
      ? unlessInDoubt(resolve(query.questions![0]!, find), isCurrent)
      : { rcode: RCODE.formatError };

  const isOurs = rcode === RCODE.ok || rcode === RCODE.noSuchName;
  const flags =
    opcode | (bytes.readUInt16BE(2) & packet.RECURSION_DESIRED) | (isOurs ? packet.AUTHORITATIVE_ANSWER : 0) | rcode;
  const edns = query?.additionals?.find((record) => record.type === 'OPT');
  const options = edns
    ? [
        {
          ...edns,
          udpPayloadSize: UDP_BYTES.most,
          extendedRcode: 0,
          ednsVersion: 0,
          flags: 0,
          flag_do: false,
          options: [],
        },
      ]
    : [];
  const room =
    transport === 'tcp' ? 65_535 : Math.min(Math.max(edns?.udpPayloadSize ?? 0, UDP_BYTES.plain), UDP_BYTES.most);
  const reply: Packet = {
    type: 'response',
    id: bytes.readUInt16BE(0),
    flags,
    questions: query?.questions,
    answers,
    authorities: isOurs && answers.length === 0 ? [SOA] : [],
    additionals: options,
  };

  // Leaving out additional records is not truncation: RFC 2181, section 9.
  const fitting = [{ ...reply, additionals: [...additionals, ...options] }, reply].find(
    (each) => packet.encodingLength(each) <= room,
  );
  return packet.encode(fitting ?? { ...reply, answers: [], flags: flags | packet.TRUNCATED_RESPONSE });
}
