// Hosts as they are set up in practice, running with default settings.
import { Process, file } from '../support/cli.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

/** Serves with no --listen, and with mDNS as it is by default. */
async function serveAsItIs(host, ...args) {
  host.env = { LEYLINE_MDNS: '' };
  const node = host.start(['serve', '--json', ...args]);
  await node.until(({ stdout }) => stdout.endsWith('\n'));
  host.status = JSON.parse(node.stdout);
}

const output = async (host, command) => (await new Process([...host.prefix, 'sh', '-c', command]).done).stdout.trim();
const dig = (host, question, server = '127.0.0.1') => output(host, `dig +short -p 8600 @${server} ${question}`);
const addBridge = (host, name, address) =>
  host.sh(`ip link add ${name} type bridge; ip link add ${name}-a type veth peer name ${name}-b
    ip link set ${name}-a master ${name} up; ip link set ${name}-b up; ip addr add ${address} dev ${name}; ip link set ${name} up`);

test('hosts with only IPv6, and with several addresses and a container bridge, invite, join, register and answer DNS', async () => {
  const lan = new Lan();
  const [six, many, other] = [await lan.host(), await lan.host(), await lan.host()];
  six.sh('ip -4 addr flush dev eth0');
  addBridge(many, 'docker0', '172.17.0.1/16');
  // The default route's address is neither the first of its interface nor on the first interface's subnet.
  many.sh('ip addr add 10.9.0.2/24 dev eth0; ip route add default via 10.9.0.1');
  other.sh('ip addr add 10.9.0.3/24 dev eth0');
  for (const host of [six, many, other]) await serveAsItIs(host, '--dns', '8600');
  await six.join(many);
  await other.join(six, '--new-fleet');
  expect(many.status.multiaddrs.map((address) => address.split('/')[2])).toEqual(['10.9.0.2', many.ip, many.ip6]);

  await many.json(['register', '--file', file('consul.json', { service: { name: 'many', port: 81 } })]);
  expect((await six.register('six', '--port', '82')).metadata.url).toBe(`http://[${six.ip6}]:82`);
  await eventually(async () => expect(await dig(six, 'many.service.leyline')).toBe('10.9.0.2'));
  for (const host of [many, other])
    await eventually(async () => expect(await dig(host, 'six.service.leyline AAAA')).toBe(six.ip6));
});

test("an interface that comes and goes changes no service, and a new address changes a port's URL", async () => {
  const lan = new Lan();
  const [provider, consumer] = [await lan.host(), await lan.host()];
  for (const host of [provider, consumer]) await serveAsItIs(host);
  await consumer.join(provider);
  await provider.json(['register', '--file', file('consul.json', { service: { name: 'api', port: 81 } })]);
  const watcher = await consumer.watch();
  const hasAddress = (expected) =>
    eventually(async () => (await provider.http('/v1/status')).text().includes('192.168.77.1') === expected);

  addBridge(provider, 'pod0', '192.168.77.1/24');
  await hasAddress(true);
  await eventually(async () => (await consumer.http('/v1/peers')).text().includes('192.168.77.1'));
  provider.sh('ip link del pod0');
  await hasAddress(false);
  provider.sh('ip addr add 10.9.0.2/24 dev eth0; ip route add default via 10.9.0.1');
  expect((await watcher.sees('updated', 'api')).service.metadata.url).toBe('tcp://10.9.0.2:81');
});

test('a URL that works only on its own host is given to callers there, and to no other', async () => {
  const lan = new Lan();
  const [provider, consumer] = [await lan.host(), await lan.host()];
  const open = ['--http', '0.0.0.0:8500', '--dns', '0.0.0.0:8600'];
  await consumer.serve(...open);
  // Its addresses cannot tell it from a node on the consumer's own host.
  await provider.serve(...open, '--listen', '127.0.0.1:9876');
  await provider.join(consumer);
  const hosts = ['0.0.0.0', '10.0.0.99', '127.0.0.1', '169.254.7.7'];
  for (const host of hosts) await provider.register('api', '--instance', host, '--url', `http://${host}:81`);
  await consumer.json(['discover', '--min', '4', '--wait', '20s']);

  const given = async (caller, server) => {
    const curl = (path, filter) =>
      output(caller, `curl -s --noproxy '*' ${server}:8500/v1/${path} | jq -r '${filter}'`);
    const answers = [
      await dig(caller, 'api.service.leyline', server),
      await curl('prometheus', '.[].targets[0] | rtrimstr(":81")'),
      await curl('health/service/api', '.[].Service.Address'),
    ];
    return answers.map((text) => text.split('\n').sort());
  };
  const shared = ['10.0.0.99'];
  expect(await given(consumer, '127.0.0.1')).toEqual([shared, shared, shared]);
  expect(await given(consumer, provider.ip)).toEqual([shared, shared, shared]);
  expect(await given(provider, provider.ip)).toEqual([hosts, hosts, hosts]);
  expect((await consumer.run(['resolve', 'api', '--all'])).stdout).toBe('http://10.0.0.99:81\n');
  expect(JSON.parse((await consumer.run(['discover', '--format', 'prometheus'])).stdout)).toHaveLength(1);
});

test('DNS on every address replies from the one that was asked, also if it is new', async () => {
  const lan = new Lan();
  const [server, client] = [await lan.host(), await lan.host()];
  await server.serve('--dns', '[::]:8600');
  await server.register('api', '--url', '10.0.0.99:1');
  server.sh('ip addr add 10.0.0.200/24 dev eth0');
  for (const address of [server.ip, server.ip6, '10.0.0.200'])
    await eventually(async () =>
      expect(await dig(client, '+time=1 +tries=1 api.service.leyline', address)).toBe('10.0.0.99'),
    );
});

test('a host that gets its network back never tells others a loopback URL', async () => {
  const lan = new Lan();
  const [provider, consumer] = [await lan.host(), await lan.host()];
  for (const host of [provider, consumer]) await serveAsItIs(host, '--no-mdns');
  provider.sh('ip -6 addr flush dev eth0');
  await consumer.join(provider);
  const { url } = (await provider.register('api', '--port', '81')).metadata;
  const watcher = await consumer.watch();
  const urlAt = async (host) => JSON.parse((await host.http('/v1/services')).text())[0]?.metadata.url;

  provider.sh('ip addr flush dev eth0');
  await eventually(async () => expect(await urlAt(provider)).toBe('http://127.0.0.1:81'));
  provider.sh(`ip addr add ${provider.ip}/24 dev eth0`);
  await provider.register('later', '--url', 'http://10.0.0.99:1');
  await watcher.sees('added', 'later');
  await eventually(async () => expect(await urlAt(consumer)).toBe(url));
  expect(watcher.stdout).not.toContain('127.0.0.1:81');
});
