import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import yaml from 'js-yaml';
import { Process, ROOT, file, freePort, httpRequest, listening, serve } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';
import { withLeyline } from '../support/path.js';
import { eventually } from '../support/wait.js';

const run = (command, options) => new Process(command, options).done;
const example = (name) => readFileSync(join(ROOT, 'examples', name), 'utf8');

test('Prometheus finds and scrapes a target through leyline, and promtool accepts its metrics', async () => {
  const node = await serve('--http', '0');
  const target = await listening(createServer((_, response) => response.end('answer 42\n')));
  await node.register('exporter', '--tag', 'metrics', '--url', `http://127.0.0.1:${target}`, '--meta', 'odd key!=x');
  expect(await run(['promtool', 'check', 'metrics'], { input: (await node.http('/metrics')).text() })).toEqual({
    code: 0,
    stdout: '',
    stderr: '',
  });

  const config = file(
    'prometheus.yml',
    `global: {scrape_interval: 1s}\n${example('prometheus.yml').replaceAll('127.0.0.1:9877', node.status.http)}`,
  );
  const port = await freePort();
  new Process([
    'prometheus',
    `--config.file=${config}`,
    `--storage.tsdb.path=${temporaryDirectory()}`,
    `--web.listen-address=127.0.0.1:${port}`,
  ]);
  const query = async (name) =>
    (await httpRequest({ host: '127.0.0.1', port, path: `/api/v1/query?query=${name}` })).json().data.result;
  await eventually(
    async () =>
      expect(await query('answer')).toMatchObject([
        { metric: { service: 'exporter' }, value: [expect.anything(), '42'] },
      ]),
    50_000,
    250,
  );
  await eventually(async () => expect(await query('leyline_peers')).toHaveLength(1));
});

test('dig resolves a service, over UDP and TCP', async () => {
  const node = await serve('--dns', '0');
  await node.register('web', '--url', 'http://10.0.0.5:8080');
  const dig = async (...args) =>
    (await run(['dig', '@127.0.0.1', '-p', node.status.dns.split(':')[1], ...args])).stdout;
  expect(await dig('+short', 'WEB.service.leyline')).toBe('10.0.0.5\n');
  expect(await dig('+short', '+tcp', 'web.service.leyline', 'SRV')).toBe('1 1 8080 10-0-0-5.addr.leyline.\n');
  expect(await dig('nobody.service.leyline')).toContain('status: NXDOMAIN');
});

test('systemd-analyze accepts the unit', async () => {
  expect(await run(['systemd-analyze', 'verify', '--man=no', join(ROOT, 'examples/leyline.service')])).toEqual({
    code: 0,
    stdout: '',
    stderr: '',
  });
});

test('the example CI job waits for a service and calls it', async () => {
  const issuer = await serve();
  const port = await listening(createServer(({ url }, response) => response.end(`called ${url}`)));
  const { pass } = await issuer.json(['pass', '--name', 'ci']);
  const [step] = yaml.load(example('ci-job.yml')).jobs.smoke.steps;
  const job = new Process(['bash', '-ec', step.run], {
    env: withLeyline({ LEYLINE_HOME: temporaryDirectory(), LEYLINE_PASS: pass, no_proxy: '*' }),
  });
  await issuer.register('api-gateway', '--url', 'http://127.0.0.1:1');
  await issuer.register('api', '--url', `http://127.0.0.1:${port}`);
  expect(await job.done).toMatchObject({ code: 0, stdout: expect.stringContaining('called /health') });
});

test('the example service file registers, and survives jq -S', async () => {
  const node = await serve();
  const registered = await node.run(['register', '--json', '--file', join(ROOT, 'examples/services.yaml')]);
  const sorted = await run(['jq', '-S', '.'], { input: registered.stdout });
  expect(await node.json(['verify'], { input: sorted.stdout })).toMatchObject([{ valid: true }, { valid: true }]);
});
