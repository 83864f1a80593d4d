import { serve } from '../support/cli.js';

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
