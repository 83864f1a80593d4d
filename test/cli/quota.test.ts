import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Store } from '../../src/home/store.js';
import { readService, registrationKey } from '../../src/model/service.js';
import { Home, file } from '../support/cli.js';

const services = (count, ttl) => Array.from({ length: count }, (_, index) => ({ name: `s${index}`, ttl }));

test('more renewals than a node can keep up with are refused, with the limit and a TTL that fits', async () => {
  const home = new Home();
  expect(await home.fails(['register', '--file', file('many.json', services(2001, '1s'))])).toMatchObject({
    exit: 2,
    message: expect.stringMatching(/2001 renewals a second.*limit for one provider is 2000/),
    hint: expect.stringContaining('at least 2s'),
  });
  expect(await home.json(['register', '--file', file('many.json', services(2001, '2s'))])).toHaveLength(2001);
});

test('a home that is already past a limit opens whole, and takes any change that adds nothing', async () => {
  const home = new Home();
  mkdirSync(join(home.path, 'state'), { recursive: true });
  const store = new Store(() => undefined);
  await store.load(join(home.path, 'state/journal'), true);
  const stored = services(2100, '1s').map((each, index) => ({
    id: index.toString(16).padStart(32, '0'),
    service: readService(each, 'service'),
  }));
  await store.commit(stored.map((each) => ['registrations', registrationKey(each.service), each]));
  await store.close();

  await home.register('s0', '--ttl', '1m');
  expect(await home.names('--local')).toHaveLength(2100);
  expect(await home.fails(['register', '--name', 'one-more'])).toMatchObject({ exit: 2 });
});
