import * as fc from 'fast-check';
import { readServiceFile } from '../../src/formats/service-file.js';
import { readService } from '../../src/model/service.js';
import { isServiceUrl } from '../../src/model/url.js';

function read(document, options = {}) {
  const text = typeof document === 'string' ? document : JSON.stringify(document);
  const { services, notes } = readServiceFile(Buffer.from(text), { source: 'file', extra: {}, ...options });
  const checked = services.map((each) => readService(each, 'file'));
  return Object.defineProperty(checked, 'notes', { value: notes.join('\n') });
}
const checkOf = (check) => read({ service: { name: 'a', check } })[0].check;

test('a Consul check judges as it would in Consul', () => {
  const defaults = { interval: 5000, timeout: 10_000 };
  expect(checkOf({ tcp: ':8080', Timeout: '0s', TTL: '', Args: null })).toEqual([
    { tcp: 'localhost:8080', ...defaults },
  ]);
  expect(checkOf({ grpc: ':9/pay', grpc_use_tls: true, tls_skip_verify: true, Interval: 2e9 })).toEqual([
    { grpc: 'localhost:9/pay', tls: true, insecure: true, ...defaults, interval: 2000 },
  ]);
  const http = 'https://h/up';
  expect(checkOf({ http, disable_redirects: true })).toEqual([{ http, redirects: 'fail', ...defaults }]);
  expect(
    checkOf({
      http,
      method: 'POST',
      body: '{}',
      header: { Host: ['a.test'], Accept: ['x', 'y'] },
      tls_server_name: 'a.test',
      failures_before_critical: 3,
      success_before_passing: 0,
    }),
  ).toEqual([
    {
      http,
      method: 'POST',
      body: '{}',
      headers: { Host: 'a.test', Accept: 'x, y' },
      sni: 'a.test',
      fails: 3,
      redirects: 'follow',
      ...defaults,
    },
  ]);
  expect(read({ Name: 'a', Address: 'h', Port: 443, Check: { HTTP: http } })[0].metadata.url).toBe('https://h:443');
});

test("checks that stand beside Consul's services go to those that they name, or to all", () => {
  const services = read({
    services: [{ name: 'a' }, { name: 'b', id: 'b-1' }],
    checks: [{ tcp: 'h:1' }, { tcp: 'h:2', service_id: 'b-1' }],
  });
  expect(services.map(({ check }) => check.map(({ tcp }) => tcp))).toEqual([['h:1'], ['h:1', 'h:2']]);
});

test('a Consul file whose check cannot be carried over is refused, unless the command line gives another', () => {
  for (const check of [{ args: ['true'] }, { ttl: '5s' }, { udp: 'h:1' }, { h2ping: 'h:1' }, { alias_service: 'b' }])
    expect(() => read({ services: [{ name: 'a', check }] })).toThrow('cannot be carried over');
  expect(() => checkOf({ htpp: 'http://h' })).toThrow('did you mean "http"');
  const document = { service: { name: 'a', check: { tcp: 'h:1' } } };
  expect(() => read(document, { fetchedFrom: 'http://h/' })).toThrow('never brings one');
  const extra = { check: { tcp: 'h:2' } };
  expect(read({ service: { name: 'a', check: { ttl: '5s' } } }, { extra })).toMatchObject([{ check: [extra.check] }]);
});

test("a port with no address is left to follow the host's, and the command line can replace it", () => {
  const consul = { service: { name: 'a', port: 81 } };
  expect(read(consul)).toMatchObject([{ port: 81, scheme: 'tcp' }]);
  expect(read('services:\n- {name: a, port: 81}')).toMatchObject([{ port: 81, scheme: 'http' }]);
  expect(read({ name: 'a', port: 81, check: { cmd: 'true' } })).toMatchObject([{ scheme: 'http' }]);
  expect(read(consul, { extra: { url: 'h:1' } })[0]).not.toHaveProperty('port');
  expect(read({ name: 'a', url: 'h:1' }, { extra: { port: 2 } })[0].metadata).toEqual({});
});

test("a card keeps its skills' names and descriptions and its tenant, and a list of words is no card", () => {
  const skills = Array.from({ length: 50 }, (_, id) => ({ id, name: `Skill ${id}`, description: 'Books a table' }));
  const cards = read({ name: 'c', supportedInterfaces: [{ url: 'https://h/', tenant: 'acme' }], skills });
  expect(cards[0].metadata).toMatchObject({ tenant: 'acme', 'skill.0': 'Skill 0: Books a table' });
  expect(cards.notes).toContain('the last 10 skills');
  for (const rest of [{}, { url: 'http://h/' }])
    expect(() => read({ name: 'x', capabilities: ['booking'], ...rest })).toThrow('unknown field "capabilities"');
});

test("server.json is read bare, in the registry's wrapper and at two versions, and a template is no URL", () => {
  const server = (version, url) => ({ name: 'io.test/a', version, remotes: [{ type: 'sse', url }] });
  const two = [server('1.0.0', 'https://h/1'), server('2.0.0', 'https://h/2')];
  const wrapped = two.map((each) => ({ server: each, _meta: {} }));
  for (const document of [two, wrapped, { servers: wrapped, metadata: { count: 2 } }])
    expect(read(document).map(({ instance, metadata }) => `${instance} ${metadata.url}`)).toEqual([
      '1.0.0 https://h/1',
      '2.0.0 https://h/2',
    ]);
  const templated = read(server('1', 'https://{region}.h/mcp'));
  expect([templated[0].metadata.url, templated.notes]).toEqual([undefined, expect.stringContaining('is a template')]);
});

test.each([
  ['HCL', '# web\r\nservice {\r\n  name = "web"\r\n}\r\n'],
  ['HCL', 'services = [{ name = "a" }]'],
  ['Docker Compose', 'name: shop\nservices:\n  web:\n    image: nginx\n'],
  ['mcpServers', '{"mcpServers": {"a": {"command": "x"}}}'],
  ["Consul agent's settings", '{"datacenter": "dc1", "retry_join": ["a"]}'],
  ['Kubernetes', 'apiVersion: v1\nkind: Service\n'],
])('a file of another tool is refused as %s, with what to do', (format, text) => {
  expect(() => read(text)).toThrow(
    expect.objectContaining({ message: expect.stringContaining(format), hint: expect.any(String) }),
  );
});

test('a URL is taken if a client could use it', () => {
  const good =
    'h:1 [::1]:1 https://h/a?b={c} unix:/run/a.sock unix:///a sip:a@h jdbc:postgresql://h/db mongodb://u:p@a:1,b:2/d';
  const bad = 'htp//10.0.0.3 /a2a 10.0.0.5 h:80x h:99999 http:// http:/h http://h:99999 http://{a}.h http://::1:80';
  expect(good.split(' ').filter((url) => !isServiceUrl(url))).toEqual([]);
  expect([...bad.split(' '), 'http://h/a b', 'http://h/\n'].filter(isServiceUrl)).toEqual([]);
  fc.assert(fc.property(fc.webUrl({ withQueryParameters: true }), isServiceUrl), { seed: 1, numRuns: 50 });
});

test.each(['name: a\ntags: [\n  b,\n  c\n]\n', 'name: a\ntags: [b,\nc]\n', 'name: a\ntags: [b, c]# note\n'])(
  'YAML is read as people type it: %j',
  (text) => expect(read(text)).toMatchObject([{ name: 'a', tags: ['b', 'c'] }]),
);
