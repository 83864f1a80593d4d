import { sees } from '../support/fleet.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

test('private members that accept no connections join, find each other and connect through a relay', async () => {
  const lan = new Lan();
  const [relay, a, b] = [await lan.host(), await lan.host(), await lan.host()];
  await relay.serve('--relay');
  for (const [name, host] of Object.entries({ a, b })) {
    host.drop('tcp flags & (syn | ack) == syn');
    await host.serve();
    await host.register(name);
    await host.join(relay);
  }
  for (const host of [a, b]) await sees(host, ['a', 'b']);
  expect((await a.json(['status'])).share).toBe('none');
  await eventually(async () =>
    expect(await a.json(['peers'])).toContainEqual(expect.objectContaining({ publicKey: b.key, connected: true })),
  );
});
