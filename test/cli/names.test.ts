import { serve } from '../support/cli.js';
import { startOldPeer } from '../support/old-peer.js';

const post = (node, body) => node.http('/v1/services', { method: 'POST', body });

test('a whole name comes before the names that only hold it, and is all that --exact gives', async () => {
  const node = await serve();
  await post(node, [{ name: 'admin-api' }, { name: 'api' }, { name: 'API' }, { name: 'api-gateway' }]);
  const overHttp = async (search) => (await node.http(`/v1/services?${search}`)).json().map(({ name }) => name);

  expect(await node.names('--name', 'api')).toEqual(['API', 'api', 'admin-api', 'api-gateway']);
  expect(await overHttp('name=api&limit=2')).toEqual(['API', 'api']);
  expect(await node.names('--name', 'Api', '--exact')).toEqual(['API', 'api']);
  expect(await overHttp('name=admin&exact=true')).toEqual([]);

  const watcher = await node.watch('--name', 'db', '--exact');
  await post(node, [{ name: 'db-backup' }, { name: 'db' }]);
  await watcher.sees('added', 'db');
  expect(watcher.lines.map(({ type }) => type)).toEqual(['synced', 'added']);
});

test('resolve gives the URL of the whole name, or exits 3', async () => {
  const node = await serve();
  await post(node, [
    { name: 'admin-api', url: 'http://10.0.0.1' },
    { name: 'job' },
    ...['a', 'b'].map((instance) => ({ name: 'web', instance, tags: [instance], url: `http://${instance}.test` })),
  ]);
  expect(await node.fails(['resolve', 'api'])).toMatchObject({ exit: 3, hint: expect.stringContaining('"admin-api"') });
  expect(await node.fails(['resolve', 'job'])).toMatchObject({ exit: 3, hint: expect.stringContaining('no URL') });
  expect((await node.run(['resolve', 'WEB', '--all'])).stdout.split('\n').sort()).toEqual([
    '',
    'http://a.test',
    'http://b.test',
  ]);
  expect(await node.json(['resolve', 'web', '--tag', 'b'])).toMatchObject({ metadata: { url: 'http://b.test' } });

  const waiting = node.start(['resolve', 'api', '--wait', '30s']);
  await post(node, { name: 'api' });
  await node.register('api', '--url', 'http://10.0.0.2');
  expect(await waiting.done).toMatchObject({ code: 0, stdout: 'http://10.0.0.2\n' });
});

test('resolve spreads its callers over the instances', async () => {
  const node = await serve();
  await post(
    node,
    ['a', 'b'].map((instance) => ({ name: 'web', instance, url: `http://${instance}.test` })),
  );
  const seen = new Set();
  for (let count = 0; count < 40; count++) {
    const body = { query: { name: 'web', exact: true }, resolve: 'one' };
    const [, ...items] = (await node.http('/v1/call/discover', { method: 'POST', body })).text().trim().split('\n');
    seen.add(items.map((item) => JSON.parse(item).metadata.url).join());
  }
  expect([...seen].sort()).toEqual(['http://a.test', 'http://b.test']);
});

test("resolve does not give another host's loopback URL", async () => {
  const [node, peer] = [await serve(), await startOldPeer()];
  await node.allow(peer);
  const elsewhere = { multiaddrs: ['/ip4/192.0.2.7/tcp/9876'], metadata: { url: 'http://127.0.0.1:3001' } };
  await peer.advertise(node.address, peer.signer.descriptor('api', elsewhere));
  expect(await node.names('--wait', '10s')).toEqual(['api']);
  expect(await node.fails(['resolve', 'api'])).toMatchObject({ exit: 3, hint: expect.stringContaining('own host') });
});
