import { Resolver } from 'node:dns/promises';
import { seededHome } from '../support/seeded-home.js';
import { Signer } from '../support/signer.js';

function saved(name, index) {
  const metadata = { url: `tcp://10.0.0.9:${1 + (index % 1000)}` };
  const service = { name, instance: `i${index}`, tags: [], description: '', ttl: 3_600_000, metadata };
  return [
    'registrations',
    JSON.stringify([name, service.instance]),
    { id: index.toString(16).padStart(32, '0'), service },
  ];
}

test('a node that is still signing its many services gives every instance of the name asked for, marked stale', async () => {
  const names = ['db', ...Array.from({ length: 30_000 }, (_, index) => `other-${index}`), 'DB', 'db', 'Last Cache'];
  const home = await seededHome(new Signer(), names.map(saved)).serve('--dns', '0');
  const resolver = new Resolver({ tries: 1 });
  resolver.setServers([home.status.dns]);

  const answer = await home.http('/v1/services?name=db&exact');
  expect(answer.json().map(({ name }) => name)).toEqual(['DB', 'db', 'db']);
  expect(answer.headers['leyline-stale']).toBe('true');
  expect(await resolver.resolve4('last-cache.service.leyline')).toEqual(['10.0.0.9']);
  expect((await home.http('/v1/services')).status).toBe(503);
});
