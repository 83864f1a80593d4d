import { freePort, httpRequest, serve } from '../support/cli.js';
import { askDns } from '../support/dns.js';
import { eventually } from '../support/wait.js';

const post = (node, body) => node.http('/v1/services', { method: 'POST', body });
const asking = (node) => (path, options) =>
  httpRequest({ host: '127.0.0.1', port: node.status.http.split(':')[1], path: `/v1/${path}`, ...options });
const indexOf = ({ headers }) => Number(headers['x-consul-index']);

/** A node with the API, and a provider that it knows as `web-1`. */
async function agentAndProvider() {
  const provider = await serve();
  const agent = await serve('--http', '0', '--dns', '0', '--peer', provider.address);
  await agent.allow(provider, '--label', 'web-1');
  return { agent, provider, get: asking(agent) };
}

test("Consul's routes list a provider's instances, with failing and drained ones as critical", async () => {
  const { provider, get } = await agentAndProvider();
  await post(provider, [
    { name: 'web', instance: 'up', tags: ['A', 'b'], url: 'http://10.0.0.1:81', metadata: { k: 'v' } },
    {
      name: 'web',
      instance: 'down',
      tags: ['a'],
      url: 'http://10.0.0.2',
      check: { tcp: `127.0.0.1:${await freePort()}` },
    },
    { name: 'web', instance: 'drained', port: 83 },
    { name: 'io.test/web tools' },
  ]);
  await provider.json(['drain', 'web', '--instance', 'drained', '--reason', 'upgrade']);
  const json = async (path) => (await get(path)).json();
  const health = async (search) =>
    (await json(`health/service/WEB${search}`))
      .map(({ Service, Checks }) => `${Service.Port} ${Checks.map(({ Status }) => Status)}`)
      .sort();
  await eventually(async () =>
    expect(await health('')).toEqual(['80 passing,critical', '81 passing,passing', '83 passing,critical']),
  );
  for (const search of ['?passing', '?passing=1&stale&dc=dc1', '?tag=a&tag=B'])
    expect(await health(search)).toEqual(['81 passing,passing']);
  expect(await json('catalog/services')).toEqual({ web: ['A', 'b', 'a'], 'io.test/web tools': [] });
  expect(await json('catalog/service/web?tag=b')).toMatchObject([
    { Node: 'web-1', Address: '127.0.0.1', ServiceName: 'web', ServiceAddress: '10.0.0.1', ServiceMeta: { k: 'v' } },
  ]);
  expect(await json('health/service/io.test/web%20tools')).toMatchObject([{ Service: { Address: '', Port: 0 } }]);
  expect((await json('catalog/nodes')).map(({ Node }) => Node).sort()).toEqual(['self', 'web-1']);
  expect(Object.keys((await json('catalog/node/web-1')).Services)).toHaveLength(4);
  expect([await json('catalog/node/nobody'), await json('health/service/we')]).toEqual([null, []]);
  expect(await json('health/checks/web')).toContainEqual(
    expect.objectContaining({ Type: 'maintenance', Notes: 'upgrade' }),
  );
  expect([(await json('health/state/any')).length, (await json('health/state/critical')).length]).toEqual([6, 2]);

  const targets = async (search) =>
    (await json(`prometheus${search}`)).map(({ targets, labels }) => `${targets} ${labels.__meta_leyline_health}`);
  expect(await targets('?name=web&failing=true')).toEqual(['10.0.0.1:81 passing', '10.0.0.2:80 failing']);
  expect(await targets('')).toEqual(['10.0.0.1:81 undefined']);

  for (const search of ['filter=x', 'node-meta=a:b', 'dc=dc2', 'passing=x', 'index=x', 'wait=x'])
    expect([search, (await get(`health/service/web?${search}`)).status]).toEqual([search, 400]);
  expect((await get('agent/service/register', { method: 'PUT', body: { Name: 'x' } })).status).toBe(405);
});

test('a blocking query ends when its own service changes or its wait does, and not for another service', async () => {
  const node = await serve('--http', '0');
  const get = asking(node);
  await post(node, [{ name: 'web' }, { name: 'other' }]);
  const first = await get('health/service/web');
  const web = get(`health/service/web?passing&index=${indexOf(first)}&wait=1m`);
  const all = get(`catalog/services?index=${indexOf(await get('catalog/services'))}`);
  await post(node, { name: 'new' });
  expect(Object.keys((await all).json())).toContain('new');
  await node.json(['drain', 'other']);
  const timedOut = await get(`health/service/web?index=${indexOf(first)}&wait=50ms`);
  expect([indexOf(timedOut), timedOut.text()]).toEqual([indexOf(first), first.text()]);

  await node.json(['drain', 'web']);
  expect([(await web).json(), indexOf(await web) > indexOf(first)]).toEqual([[], true]);
  const critical = await get('health/service/web');
  const gone = get(`health/service/web?index=${indexOf(critical)}`);
  await node.json(['unregister', 'web']);
  expect([critical.json().length, (await gone).json()]).toEqual([1, []]);

  await node.stop();
  await node.serve('--http', '0');
  expect(indexOf(await asking(node)('health/service/web'))).toBeGreaterThan(indexOf(await gone));
});

test("a node that has yet to hear from its peer says 'none' neither in DNS nor on Consul's routes", async () => {
  const { agent, provider } = await agentAndProvider();
  await post(provider, { name: 'web', url: '10.0.0.1:1' });
  await post(agent, { name: 'own', url: '10.0.0.2:1' });
  await agent.stop();
  provider.node.child.kill('SIGSTOP');
  await agent.serve('--http', '0', '--dns', '0', '--peer', provider.address);
  const get = asking(agent);
  const unknown =
    'catalog/services catalog/nodes catalog/node/web-1 catalog/service/web health/service/web health/checks/web health/state/any';
  const [own, leader, ...refused] = await Promise.all(
    ['health/service/own', 'status/leader', ...unknown.split(' ')].map((path) => get(path)),
  );
  expect(refused.map(({ status }) => status)).toEqual(refused.map(() => 503));
  expect([own.json().length, own.headers['leyline-stale'], leader.json()]).toEqual([1, 'true', '']);
  const rcodes = () =>
    Promise.all(
      [['web'], ['nobody'], ['own'], ['own', 'AAAA']].map(
        async ([name, type]) => (await askDns(agent, `${name}.service.leyline`, type)).rcode,
      ),
    );
  expect(await rcodes()).toEqual(['SERVFAIL', 'SERVFAIL', 'NOERROR', 'NOERROR']);

  provider.node.child.kill('SIGCONT');
  await eventually(async () => expect(await rcodes()).toEqual(['NOERROR', 'NXDOMAIN', 'NOERROR', 'NOERROR']));
  expect((await get('health/service/own')).headers).not.toHaveProperty('leyline-stale');
});

test("a node that is cut off serves what it knew in DNS and on Consul's routes, and no empty list", async () => {
  const { agent, provider, get } = await agentAndProvider();
  const second = await serve('--peer', agent.address);
  await agent.allow(second);
  await post(provider, { name: 'web', url: '10.0.0.1:1' });
  await post(second, { name: 'db', url: '10.0.0.2:1' });
  await eventually(async () => expect((await get('catalog/services')).json()).toEqual({ db: [], web: [] }));
  const rcode = async (name) => (await askDns(agent, `${name}.service.leyline`)).rcode;
  expect([(await get('health/service/nobody')).status, await rcode('nobody')]).toEqual([200, 'NXDOMAIN']);

  for (const { node } of [provider, second]) node.child.kill('SIGSTOP');
  await eventually(async () => (await get('health')).status === 503);
  const [web, names] = [await get('health/service/web?passing'), await get('catalog/services')];
  expect([web.json().length, web.headers['leyline-stale'], names.json()]).toEqual([1, 'true', { db: [], web: [] }]);
  expect((await get('health/state/critical')).json()).toEqual([]);
  expect([(await get('health/service/nobody')).status, await rcode('nobody'), await rcode('web')]).toEqual([
    503,
    'SERVFAIL',
    'NOERROR',
  ]);
});

test('a key-value request is an error, and not the 404 that means "no such key"', async () => {
  const get = asking(await serve('--http', '0'));
  for (const path of ['kv/a', 'kv/traefik/http/routers?recurse', 'kv/?keys']) {
    const answer = await get(path);
    expect([answer.status, answer.text()]).toEqual([400, expect.stringContaining('no key-value store')]);
  }
});
