/** Providers and services in the shapes of Consul's answers. */
import type { Held, Holding } from '../../registry/holding.js';
import type { Withheld } from '../../registry/withheld.js';
import type { Trust } from '../../trust/trust.js';
import { endpointOf, hostPortOf, isRelayed } from '../../util/address.js';
import { DATACENTER } from './request.js';

/** Consul lists an instance whether or not it is healthy. */
export type Instance = Held | Withheld;

export interface ConsulNode {
  ID: string;
  Node: string;
  Address: string;
  Datacenter: string;
  TaggedAddresses: Record<string, string>;
  Meta: Record<string, string>;
}

export interface ConsulCheck {
  Node: string;
  CheckID: string;
  Name: string;
  Status: 'passing' | 'critical';
  Notes: string;
  Output: string;
  ServiceID: string;
  ServiceName: string;
  ServiceTags: readonly string[];
  Type: string;
}

const WEIGHTS = { Passing: 1, Warning: 1 };

const isWithheld = (instance: Instance): instance is Withheld => 'reason' in instance;

export function nodeOf({ key, presence }: Holding, trust: Trust): ConsulNode {
  const direct = presence?.multiaddrs.find((address) => !isRelayed(address));
  const address = direct ? hostPortOf(direct).host : '';
  return {
    ID: key.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5'),
    Node: trust.labelOf(key) ?? key,
    Address: address,
    Datacenter: DATACENTER,
    TaggedAddresses: { lan: address, wan: address },
    Meta: { 'leyline-key': key },
  };
}

/** With no URL, the address is empty and the port 0, as for a Consul service that names neither. */
export function serviceOf({ id, name, tags, metadata }: Instance): Record<string, unknown> {
  const { host = '', port = 0 } = endpointOf(metadata.url) ?? {};
  return {
    ID: id,
    Service: name,
    Tags: tags,
    Address: host,
    Meta: metadata,
    Port: port,
    Weights: WEIGHTS,
    EnableTagOverride: false,
  };
}

export function nodeCheckOf({ Node }: ConsulNode, isUp = true): ConsulCheck {
  return {
    Node,
    CheckID: 'serfHealth',
    Name: 'Serf Health Status',
    Status: isUp ? 'passing' : 'critical',
    Notes: '',
    Output: isUp ? 'Node is reachable' : 'Node is not reachable',
    ServiceID: '',
    ServiceName: '',
    ServiceTags: [],
    Type: '',
  };
}

/** One check stands for all of an instance's, since only their verdict leaves its node. A drain is maintenance mode. */
export function checkOf(instance: Instance, { Node }: ConsulNode): ConsulCheck {
  const { id, name, tags } = instance;
  const check: ConsulCheck = {
    Node,
    CheckID: `service:${id}`,
    Name: `Service '${name}' check`,
    Status: 'passing',
    Notes: '',
    Output: '',
    ServiceID: id,
    ServiceName: name,
    ServiceTags: tags,
    Type: '',
  };
  if (!isWithheld(instance)) return check;
  const { reason, detail = '' } = instance;
  if (reason !== 'drained') return { ...check, Status: 'critical', Output: detail };
  const maintenance = { CheckID: `_service_maintenance:${id}`, Name: 'Service Maintenance Mode', Type: 'maintenance' };
  return { ...check, ...maintenance, Status: 'critical', Notes: detail };
}

/** An item of `/v1/health/service`. */
export function healthEntryOf(instance: Instance, node: ConsulNode): object {
  return { Node: node, Service: serviceOf(instance), Checks: [nodeCheckOf(node), checkOf(instance, node)] };
}

/** An item of `/v1/catalog/service`. */
export function catalogEntryOf(instance: Instance, { Meta: NodeMeta, ...node }: ConsulNode): object {
  const { Service: Name, ...service } = serviceOf(instance);
  const fields = Object.entries({ Kind: '', Name, ...service }).map(
    ([key, value]) => [`Service${key}`, value] as const,
  );
  return { ...node, NodeMeta, ...Object.fromEntries(fields) };
}
