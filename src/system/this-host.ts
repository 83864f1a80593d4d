/** What the operating system says about this host's place on the network. */
import { createHash } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { BlockList, isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { isHostOnly } from '../util/address.js';

const KEPT_MS = 500;
/** The bridges that container and VM managers make. Other hosts cannot reach them, and many have the same address. */
const LOCAL_BRIDGE =
  /^(docker|br-[0-9a-f]{12}$|podman|cni|flannel|cali|cilium|kube-|virbr|lx[cd]br|incusbr|vmnet|vboxnet)/;

interface DefaultRoute {
  device: string;
  family: 'IPv4' | 'IPv6';
  metric: number;
  gateway?: string;
}

interface Addresses {
  all: Set<string>;
  /** Those that other hosts may reach, the default route's first. */
  outward: string[];
}

/** The rows of one of Linux's tables. Other systems have none. */
function table(name: string): string[][] {
  try {
    const lines = readFileSync(`/proc/self/net/${name}`, 'utf8').split('\n');
    return lines.map((line) => line.trim().split(/\s+/));
  } catch {
    return [];
  }
}

/** IPv4's first, each family by metric. */
function defaultRoutes(): DefaultRoute[] {
  const v4 = table('route')
    .filter(([, destination, , , , , , mask]) => destination === '00000000' && mask === '00000000')
    .map(([device = '', , gateway = '', , , , metric]): DefaultRoute => ({
      device,
      family: 'IPv4',
      metric: Number(metric),
      gateway: Buffer.from(gateway, 'hex').reverse().join('.'),
    }));
  const v6 = table('ipv6_route')
    .filter(([, prefixLength]) => prefixLength === '00')
    .map(([, , , , , metric = '', , , , device = '']): DefaultRoute => ({
      device,
      family: 'IPv6',
      metric: Number.parseInt(metric, 16),
    }));
  return [v4, v6].flatMap((routes) => routes.sort((a, b) => a.metric - b.metric));
}

function isOnSubnet(address: string | undefined, cidr: string | null): boolean {
  const [network, bits] = cidr?.split('/') ?? [];
  if (!address || !network || isIP(network) !== 4) return false;
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(bits));
  return subnet.check(address);
}

function readAddresses(): Addresses {
  const all = Object.entries(networkInterfaces()).flatMap(([device, entries = []]) =>
    entries.map((entry) => ({ ...entry, device })),
  );
  const usable = all.filter(({ address }) => !isHostOnly(address));
  const routed = defaultRoutes().flatMap(({ device, family, gateway }) => {
    const own = usable.filter((each) => each.device === device && each.family === family);
    return [...own.filter(({ cidr }) => isOnSubnet(gateway, cidr)), ...own];
  });
  const others = usable.filter(({ device }) => !LOCAL_BRIDGE.test(device));
  const ranked = [...routed, ...others.filter(({ family }) => family === 'IPv4'), ...others];
  return {
    all: new Set(all.map(({ address }) => address)),
    outward: [...new Set(ranked.map(({ address }) => address))],
  };
}

let latest: { addresses: Addresses; until: number } | undefined;

function addresses(): Addresses {
  if (!latest || performance.now() > latest.until)
    latest = { addresses: readAddresses(), until: performance.now() + KEPT_MS };
  return latest.addresses;
}

export function forgetAddresses(): void {
  latest = undefined;
}

/** The addresses at which other hosts may reach this one, the default route's first. */
export function outwardAddresses(): string[] {
  return addresses().outward;
}

export function isOwnAddress(address: string): boolean {
  const plain = address.replace(/^::ffff:|%.*$/g, '');
  return plain.startsWith('127.') || plain === '::1' || addresses().all.has(plain);
}

function readStackId(): string {
  try {
    return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8') + readlinkSync('/proc/self/ns/net');
  } catch {
    return '';
  }
}

let stackId: string | undefined;

/**
 * The same in every process that shares this one's loopback interface, and in no other. It is mixed with a provider's
 * key so that it tells nothing to other hosts. Undefined where the system does not say.
 */
export function hostMark(key: string): string | undefined {
  stackId ??= readStackId();
  return stackId ? createHash('sha256').update(stackId).update(key).digest('hex').slice(0, 16) : undefined;
}
