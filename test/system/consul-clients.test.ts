// Programs that read Consul, with their stock configuration pointed at leyline.
import { createServer } from 'node:http';
import { Process, file, freePort, httpRequest, listening, serve } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';
import { eventually } from '../support/wait.js';

const backend = async (text) =>
  `http://127.0.0.1:${await listening(createServer((_, response) => response.end(text)))}`;

test('Traefik routes to a new service and drops a drained one', async () => {
  const [node, port] = [await serve('--http', '0'), await freePort()];
  await node.register('io.test/odd name');
  new Process([
    'traefik',
    '--global.checknewversion=false',
    '--global.sendanonymoususage=false',
    `--entrypoints.web.address=127.0.0.1:${port}`,
    `--providers.consulcatalog.endpoint.address=${node.status.http}`,
    '--providers.consulcatalog.watch=true',
    // So that only a blocking query can bring it a change.
    '--providers.consulcatalog.refreshinterval=1h',
    '--providers.providersthrottleduration=100ms',
  ]);
  const ask = async () => {
    const { status, text } = await httpRequest({ host: '127.0.0.1', port, headers: { host: 'web' } });
    return status === 200 ? text() : status;
  };
  const answers = (expected) =>
    eventually(async () => expect([...new Set([await ask(), await ask(), await ask()])].sort()).toEqual(expected));
  await answers([404]);
  for (const instance of ['a', 'b'])
    await node.register('web', '--instance', instance, '--url', await backend(instance));
  await answers(['a', 'b']);
  await node.json(['drain', 'web', '--instance', 'a']);
  await answers(['b']);
});

test("Prometheus's consul_sd_configs finds a target, and sees its health change", async () => {
  const [node, port] = [await serve('--http', '0'), await freePort()];
  await node.register('exporter', '--tag', 'metrics', '--url', await backend(''), '--meta', 'zone=a');
  await node.register('untagged', '--port', '1');
  const sd = { server: node.status.http, tags: ['metrics'], refresh_interval: '1s' };
  new Process([
    'prometheus-upstream',
    `--config.file=${file('prometheus.yml', { scrape_configs: [{ job_name: 'consul', consul_sd_configs: [sd] }] })}`,
    `--storage.tsdb.path=${temporaryDirectory()}`,
    `--web.listen-address=127.0.0.1:${port}`,
  ]);
  const finds = (labels) =>
    eventually(
      async () =>
        expect(
          (await httpRequest({ host: '127.0.0.1', port, path: '/api/v1/targets' })).json().data.activeTargets,
        ).toMatchObject([{ discoveredLabels: labels }]),
      30_000,
      250,
    );
  await finds({
    __meta_consul_service: 'exporter',
    __meta_consul_service_metadata_zone: 'a',
    __meta_consul_health: 'passing',
  });
  await node.json(['drain', 'exporter']);
  await finds({ __meta_consul_health: 'maintenance' });
});

test('consul catalog and consul watch work', async () => {
  const node = await serve('--http', '0');
  const consul = (...args) => new Process(['consul', ...args], { env: { CONSUL_HTTP_ADDR: node.status.http } });
  await node.register('web', '--tag', 'a,b', '--port', '81');
  expect(await consul('catalog', 'services', '-tags').done).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^web +a,b\n$/),
  });
  expect((await consul('catalog', 'services', '-node', 'self').done).stdout).toBe('web\n');
  expect((await consul('catalog', 'nodes').done).stdout).toMatch(/^self +\w+ +127\.0\.0\.1 +dc1$/m);

  const watch = consul(
    'watch',
    '-type',
    'service',
    '-service',
    'web',
    '-passingonly=true',
    'jq -c "map(.Service.Port)"',
  );
  await watch.until(({ stdout }) => stdout.includes('[81]'));
  await node.json(['drain', 'web']);
  await watch.until(({ stdout }) => stdout.includes('[]'));
});
