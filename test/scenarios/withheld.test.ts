import { pair, serve } from '../support/cli.js';
import { eventually } from '../support/wait.js';

const explained = async (node, ...filters) => (await node.json(['discover', '--explain', ...filters])).hidden;
const FAILING = ['--check-cmd', 'echo password=hunter2; exit 1'];

test('--explain gives the instance, the time and the reason of a drain, also after its provider restarts', async () => {
  const { provider, consumer } = await pair();
  await provider.register('api', '--instance', 'blue', '--meta', 'zone=a');
  const before = Date.now();
  await provider.json(['drain', 'api', '--reason', 'kernel upgrade']);
  const hidden = await explained(consumer, '--meta', 'zone=a');
  expect(hidden).toMatchObject([{ reason: 'drained', name: 'api', instance: 'blue', detail: 'kernel upgrade' }]);
  expect(hidden[0].since).toBeGreaterThanOrEqual(before);

  await provider.stop();
  await provider.serve('--peer', consumer.address);
  await eventually(async () => expect(await explained(consumer)).toEqual(hidden));
  expect(await consumer.names()).toEqual([]);
  await provider.json(['undrain', 'api']);
  expect(await consumer.json(['discover', '--explain'])).toMatchObject({ services: [{ name: 'api' }], hidden: [] });
});

test("a service that has never passed is explained, and its check's output reaches no stranger", async () => {
  const { provider, consumer } = await pair();
  await provider.register('db', ...FAILING);
  await eventually(async () =>
    expect(await explained(consumer)).toMatchObject([
      { reason: 'failing-check', name: 'db', detail: 'its command failed' },
    ]),
  );
  expect(await explained(provider, '--provider', 'self')).toMatchObject([
    { name: 'db', detail: 'exit 1: password=hunter2' },
  ]);
  await provider.json(['unregister', 'db']);
  expect(await explained(consumer)).toEqual([]);
});

test("those whom a private provider trusts are given its check's output", async () => {
  const [provider, consumer] = [await serve('--share', 'none'), await serve()];
  await Promise.all([provider.allow(consumer), consumer.allow(provider), provider.register('db', ...FAILING)]);
  await consumer.stop();
  await consumer.serve('--peer', provider.address);
  await eventually(async () =>
    expect(await explained(consumer)).toMatchObject([{ name: 'db', detail: 'exit 1: password=hunter2' }]),
  );
});

test("in a fleet, members are given a check's output, and a member that shares everything does not pass it on", async () => {
  const [issuer, member] = [await serve('--share', 'all'), await serve()];
  await member.join(issuer);
  await member.register('db', ...FAILING);
  await member.register('api');
  await eventually(async () =>
    expect(await explained(issuer, '--name', 'db')).toMatchObject([{ detail: 'exit 1: password=hunter2' }]),
  );
  const stranger = await serve('--peer', issuer.address);
  await stranger.allow(member);
  expect(await stranger.names('--wait', '10s')).toEqual(['api']);
  expect(await explained(stranger, '--provider', member.key)).toEqual([]);
});
