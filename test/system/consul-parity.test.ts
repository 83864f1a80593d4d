// One service file, given to a real Consul and to leyline. docs/consul.md lists what is left out of the comparison.
import { createServer } from 'node:http';
import { Process, file, freePort, httpRequest, listening, serve } from '../support/cli.js';
import { askDns } from '../support/dns.js';
import { eventually } from '../support/wait.js';

const ROUTES = `catalog/datacenters catalog/services catalog/nodes catalog/node/self catalog/node/nobody
  catalog/service/web catalog/service/web?tag=v2 catalog/service/nothing
  health/service/web health/service/WEB?passing health/service/web?tag=V1&tag=http health/service/db
  health/service/db?passing health/service/moved health/service/nothing health/checks/web health/state/any health/state/critical`;
const NAMES = `web.service:A web.service:SRV web.service:AAAA web.service:MX WEB.service.dc1:A v2.web.service:A v9.web.service:A
  _web._tcp.service:SRV _web._v1.service:SRV _web._v1:SRV _web._udp.service:SRV _sip._udp.service:SRV sip.service:ANY
  db.service:A moved.service:A nothing.service:A`;

const DIFFERENT = /^(.*Index|(Service)?(ID|Proxy|Connect|TaggedAddresses)|CheckID|Definition|NodeMeta|Output|Type)$/;

/** An answer without the fields that differ, without Consul's own service, and in one order. */
function comparable(value) {
  if (Array.isArray(value))
    return value
      .map(comparable)
      .filter((each) => each.Service !== 'consul')
      .sort((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
  if (typeof value !== 'object' || value === null) return value;
  const { consul, url, ...rest } = value;
  if (rest.Datacenter) delete rest.Meta;
  if (rest.Services) rest.Services = Object.values(rest.Services);
  const kept = Object.entries(rest).filter(([key]) => !DIFFERENT.test(key));
  return Object.fromEntries(kept.sort().map(([key, each]) => [key, comparable(each)]));
}

async function answersOf(node, zone) {
  const answers = {};
  for (const route of ROUTES.split(/\s+/)) {
    const { status, json } = await httpRequest({
      host: '127.0.0.1',
      port: node.status.http.split(':')[1],
      path: `/v1/${route}`,
    });
    answers[route] = [status, comparable(json())];
  }
  for (const question of NAMES.split(/\s+/)) {
    const [name, type] = question.split(':');
    const { rcode, data, additionals } = await askDns(node, `${name}.${zone}`, type, 4096);
    const addressOf = (target) => additionals.find((each) => each.name === target && each.type !== 'TXT').data;
    answers[question] = [
      rcode,
      data.map((each) => (each.target ? `${addressOf(each.target)} ${each.port}` : each)).sort(),
    ];
  }
  return answers;
}

test('the same services give the same answers in Consul and in leyline, over HTTP and in DNS', async () => {
  const port = await listening(
    createServer(({ url }, response) => response.writeHead(Number(url.slice(1)), { location: '/503' }).end()),
  );
  const service = (name, id, address, tags, status) => ({
    ...{ name, id, address, tags, port: 8080, meta: { id } },
    check: { http: `http://127.0.0.1:${port}/${status}`, interval: '1s' },
  });
  const path = file('services.json', {
    services: [
      service('web', 'web-1', '10.0.0.1', ['http', 'v1'], 200),
      service('web', 'web-2', '10.0.0.2', ['http', 'v2'], 204),
      service('web', 'web-3', '10.0.0.3', ['http', 'v1'], 500),
      service('web', 'web-4', 'fd00::4', [], 200),
      service('sip', 'sip-1', '10.0.0.5', ['udp'], 200),
      service('db', 'db-1', '10.0.0.6', [], 500),
      service('moved', 'moved-1', '10.0.0.7', [], 302),
    ],
  });
  const ports = { grpc: -1, serf_wan: -1 };
  for (const name of ['http', 'dns', 'server', 'serf_lan']) ports[name] = await freePort();
  const settings = file('agent.json', { ports, node_name: 'self', bind_addr: '127.0.0.1', disable_update_check: true });
  new Process(['consul', 'agent', '-dev', '-log-level=err', '-config-file', settings, '-config-file', path]);
  const consul = { status: { http: `127.0.0.1:${ports.http}`, dns: `127.0.0.1:${ports.dns}` } };

  const node = await serve('--http', '0', '--dns', '0');
  await node.json(['register', '--file', path]);
  await eventually(
    async () => {
      const ours = await answersOf(node, 'leyline');
      expect(ours['web.service:A']).toEqual(['NOERROR', ['10.0.0.1', '10.0.0.2']]);
      expect(ours).toEqual(await answersOf(consul, 'consul'));
    },
    20_000,
    500,
  );
});
