// Reading over HTTP, DNS and the wire, from a node that holds the services.
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { httpRequest } from '../../test/support/cli.js';
import { changesAt, get, post } from '../contenders/leyline.js';
import { dice } from '../measure.js';

export async function routes({ time, any, provider, node, peer, signers }) {
  const filters = {
    'whole name': [300, () => `name=${any().name}&exact`],
    'part of a name': [50, () => `name=${any().name.slice(3)}`],
    tag: [300, () => `tag=${any().tags[0]}`],
    'tag wildcard': [9, () => `tag=*${any().tags[0].slice(3)}`],
    metadata: [300, () => `meta=build%3D${any().metadata.build}`],
    text: [3, () => `text=${any().description.split(' ', 2).join('+')}&limit=10`],
    limit: [300, () => 'limit=10'],
    'not-tag, limit': [300, () => `not-tag=${any().tags[0]}&limit=10`],
    'provider, limit': [300, () => `provider=${(dice.pick(signers) ?? provider).key}&limit=10`],
  };
  for (const [title, [rounds, search]] of Object.entries(filters))
    await time(`HTTP: ${title}`, () => get(node, `/v1/services?${search()}`), rounds);
  const [host, port] = node.status.http.split(':');
  await time(
    'HTTP: whole name, on the TCP port',
    () => httpRequest({ host, port, path: `/v1/services?name=${any().name}&exact` }),
    300,
  );
  for (const path of ['/v1/services', '/v1/prometheus']) await time(`HTTP: all of \`${path}\``, () => get(node, path));
  for (const path of ['/v1/status', '/v1/peers', '/v1/trust', '/metrics'])
    await time(`HTTP: \`${path}\``, () => get(node, path), path === '/metrics' ? 5 : 50);
  await time(
    'HTTP: POST and DELETE of one',
    async () => {
      const { id } = (await post(node, { name: 'brief' })).json();
      await node.http(`/v1/services/${id}`, { method: 'DELETE' });
    },
    50,
  );
  // Not of the other node, whose every lookup would then wait to hear from this peer.
  await time('Wire: query by tag', () => peer.query(provider.address, { tags: [any().tags[0]] }), 9);
}

export async function proxies({ time, any, node }) {
  const resolver = new Resolver();
  resolver.setServers([node.status.dns]);
  await time('DNS: A', () => resolver.resolve4(`${any().name}.service.leyline`), 300);
  await time('DNS: SRV', () => resolver.resolveSrv(`_${any().name}._tcp.service.leyline`), 300);
  await time('DNS: by tag', ({ name, tags } = any()) => resolver.resolve4(`${tags[0]}.${name}.service.leyline`), 300);
  for (const route of ['health/service', 'catalog/service', 'health/checks'])
    await time(`Consul: \`${route}/NAME\``, () => get(node, `/v1/${route}/${any().name}`), 300);
  for (const route of ['catalog/services', 'catalog/nodes', 'health/state/any'])
    await time(`Consul: \`${route}\``, () => get(node, `/v1/${route}`));
  const [{ Node }] = (await get(node, `/v1/catalog/service/${any().name}`)).json();
  await time('Consul: `catalog/node/NAME`', () => get(node, `/v1/catalog/node/${Node}`));
  await time(
    'Consul: a blocking query, until it has a change',
    async () => {
      const index = (await get(node, '/v1/health/service/awaited')).headers['x-consul-index'];
      await Promise.all([
        get(node, `/v1/health/service/awaited?index=${index}`),
        post(node, { name: 'awaited', url: `tcp://10.0.0.1:${1 + dice.below(60_000)}`, description: dice.hex(8) }),
      ]);
    },
    20,
  );
}

export async function besideWrites({ time, any, node }) {
  const watchers = [];
  for (let index = 0; index < 100; index++) watchers.push(await changesAt(node, 'tag=watched'));
  const told = () =>
    Promise.all([
      ...watchers.map((watcher) => once(watcher, 'added')),
      post(node, { name: dice.hex(8), tags: ['watched'] }),
    ]);
  await time('A change, to 100 watchers', told, 20);
  for (const watcher of watchers) watcher.close();
  let writing = true;
  const writes = (async () => {
    while (writing) await post(node, { name: 'busy', description: dice.hex(8) });
  })();
  await time(
    'HTTP: whole name, during constant writes',
    () => get(node, `/v1/services?name=${any().name}&exact`),
    1000,
  );
  writing = false;
  await writes;
}
