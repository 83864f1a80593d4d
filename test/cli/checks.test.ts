import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createSecureServer as createSecureHttp2, createServer as createHttp2 } from 'node:http2';
import { createServer as createHttps } from 'node:https';
import { join } from 'node:path';
import { healthOf } from '../support/backend.js';
import { Home, ROOT, file, listening, serve } from '../support/cli.js';
import { eventually } from '../support/wait.js';

const CERT = join(ROOT, 'test/fixtures/tls/cert.pem');
const TLS = { cert: readFileSync(CERT), key: readFileSync(join(ROOT, 'test/fixtures/tls/key.pem')) };
const like = expect.stringMatching;

/** Registers a service for each row of `{name: [check, outcome]}`, and waits for those outcomes. */
async function expectOutcomes(node, rows) {
  const entries = Object.entries(rows);
  const services = entries.map(([name, [check]]) => ({ name, check }));
  await node.http('/v1/services', { method: 'POST', body: services });
  const expected = Object.fromEntries(entries.map(([name, [, outcome]]) => [name, outcome]));
  await eventually(async () => expect(await healthOf(node)).toMatchObject(expected), 10_000);
}

const ok = (_, response) => response.end();

test("an HTTPS check trusts the system's certificates", async () => {
  const http = `https://localhost:${await listening(createHttps(TLS, ok))}/`;
  const node = await Object.assign(new Home(), { env: { SSL_CERT_FILE: CERT } }).serve();
  await expectOutcomes(node, { system: [{ http }, 'advertised'] });
});

test('a certificate that the system does not know passes only with its CA, or if any will do', async () => {
  const port = await listening(createHttps(TLS, ok));
  const [node, http] = [await serve(), `https://127.0.0.1:${port}/`];
  await node.json(['register', '--name', 'flag', '--check-http', http, '--check-ca', 'cert.pem'], {
    cwd: join(CERT, '..'),
  });
  await expectOutcomes(node, {
    unknown: [{ http }, like(/self.signed/)],
    insecure: [{ http, insecure: true }, 'advertised'],
    named: [{ http, ca: CERT, sni: 'api.test' }, 'advertised'],
    misnamed: [{ http, ca: CERT, sni: 'other.test' }, like(/does not match/)],
    notPem: [{ http, ca: file('ca', 'secret') }, like(/ca holds no certificate in PEM form$/)],
    tcp: [{ tcp: `localhost:${port}`, ca: CERT }, 'advertised'],
    tcpUnknown: [{ tcp: `localhost:${port}`, tls: true }, like(/self.signed/)],
  });
  expect((await healthOf(node)).flag).toBe('advertised');
});

test('an HTTP check sends its headers, method and body, and treats redirects as told', async () => {
  const server = createServer(async (request, response) => {
    const { url, method, headers } = request;
    const location = { '/loop': '/loop', '/away': `http://localhost:${port}/host` }[url] ?? /^\/to(.*)/.exec(url)?.[1];
    const isRight = {
      '/host': headers.host === 'api.test' && headers['x-key'] === 'a: b',
      '/post': method === 'POST' && (await request.toArray()).join('') === 'é',
    };
    if (location) response.writeHead(302, { location }).end();
    else response.writeHead(isRight[url] ? 200 : 503).end();
  });
  const port = await listening(server);
  const [node, base] = [await serve(), `http://127.0.0.1:${port}`];
  const flags = ['--check-header', 'Host: api.test', '--check-header', 'X-Key:a: b'];
  await node.register('flags', '--check-http', `${base}/host`, ...flags);
  const headers = { Host: 'api.test', 'X-Key': 'a: b' };
  await expectOutcomes(node, {
    bare: [{ http: `${base}/host` }, 'HTTP 503'],
    post: [{ http: `${base}/post`, method: 'post', body: 'é' }, 'advertised'],
    passed: [{ http: `${base}/to/down` }, 'advertised'],
    failed: [{ http: `${base}/to/down`, redirects: 'fail' }, 'HTTP 302'],
    followed: [{ http: `${base}/to/down`, redirects: 'follow' }, 'HTTP 503'],
    sameHost: [{ http: `${base}/to/host`, redirects: 'follow', headers }, 'advertised'],
    otherHost: [{ http: `${base}/away`, redirects: 'follow', headers }, 'HTTP 503'],
    loop: [{ http: `${base}/loop`, redirects: 'follow' }, 'more than 10 redirects'],
  });
  expect((await healthOf(node)).flags).toBe('advertised');
});

/** Requests and replies of grpc.health.v1, in hex. */
const GRPC_REPLIES = { '00000000020a00': '00000000020801', '00000000040a026462': '00000000020802' };

async function grpcHealth(request, response) {
  const reply = GRPC_REPLIES[Buffer.concat(await request.toArray()).toString('hex')];
  const isHealth = request.url === '/grpc.health.v1.Health/Check';
  response.writeHead(200, { 'content-type': 'application/grpc' });
  response.addTrailers({ 'grpc-status': reply && isHealth ? '0' : '5' });
  response.end(Buffer.from(reply ?? '', 'hex'));
}

test('a gRPC check passes only when the health service says SERVING', async () => {
  const servers = [createHttp2(grpcHealth), createSecureHttp2(TLS, grpcHealth), createServer(ok), createHttp2(ok)];
  const [plain, secure, http1, http2] = await Promise.all(
    servers.map(async (each) => `localhost:${await listening(each)}`),
  );
  const node = await serve();
  await node.register('flag', '--check-grpc', secure, '--check-insecure');
  await expectOutcomes(node, {
    server: [{ grpc: plain }, 'advertised'],
    down: [{ grpc: `${plain}/db` }, 'gRPC: NOT_SERVING'],
    unknown: [{ grpc: `${plain}/other` }, like(/does not know that service/)],
    secure: [{ grpc: secure, ca: CERT }, 'advertised'],
    untrusted: [{ grpc: secure, tls: true }, like(/self.signed/)],
    http1: [{ grpc: http1 }, expect.not.stringMatching(/advertised|starting/)],
    http2: [{ grpc: http2 }, 'the answer is not gRPC'],
  });
  expect((await healthOf(node)).flag).toBe('advertised');
});

test('a command given as a list runs with no shell', async () => {
  await expectOutcomes(await serve(), {
    literal: [{ cmd: ['test', '$HOME; x', '=', '$HOME; x'] }, 'advertised'],
    failing: [{ cmd: ['sh', '-c', 'echo "$0"; exit 3', 'a b'] }, 'exit 3: a b'],
    missing: [{ cmd: ['/nowhere'] }, like(/ENOENT/)],
  });
});

test('a check that cannot work is refused, with its field named', async () => {
  const node = await serve();
  const refusals = [
    [{ tcp: 'h:1', method: 'GET' }, 'method, which does not apply to a tcp check'],
    [{ http: 'http://h/', headers: { a: 'x\r\nb: y' } }, 'headers.a must be one line'],
    [{ http: 'http://h/', ca: 'relative.pem' }, 'ca must be an absolute path'],
    [{ grpc: 'host' }, 'grpc must be HOST:PORT'],
    [{ cmd: [] }, 'cmd must start with a program'],
    [{ cmd: 'true', fails: 0 }, 'is not a whole number from 1 to 100'],
  ];
  for (const [check, message] of refusals) {
    const response = await node.http('/v1/services', { method: 'POST', body: { name: 'x', check } });
    expect(response.json().error.message).toContain(message);
  }
});
