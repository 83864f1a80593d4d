import * as fc from 'fast-check';
import { runChaos } from './chaos.js';
import { removalsAt, wired } from './topologies.js';
import { World } from './world.js';

const SEEDS = Number(process.env.SIMULATION_SEEDS ?? 10);

test(
  `${SEEDS} seeded runs of faults and a lying relay all converge, and none revives a withdrawn service or gives a short answer as current`,
  async () => {
    const total = { services: 0, checked: 0 };
    for (let seed = 0; seed < SEEDS; seed++) {
      const { services, checked } = await runChaos(seed).catch((cause) => {
        throw new Error(`seed ${seed}: ${cause.message}`, { cause });
      });
      total.services += services;
      total.checked += checked;
    }
    expect(total.services).toBeGreaterThan(SEEDS);
    expect(total.checked).toBeGreaterThan(SEEDS);
  },
  60_000 + SEEDS * 4000,
);

test('a service is renewed at 80% of its TTL, and many are spread out', async () => {
  const world = await wired(1, []);
  const [node] = world.nodes;
  const renewals = [];
  const start = world.time;
  await node.register({ name: 'first' });
  await node.registerMany(2000, { name: 'other' });
  node.registry.on('stored', (_, { name }) => renewals.push([name, world.time - start]));
  await world.run(241_000);
  expect(renewals).toHaveLength(2001);
  expect(renewals.find(([name]) => name === 'first')[1]).toBeCloseTo(240_000, -3);
  expect(new Set(renewals.map(([, time]) => time)).size).toBeGreaterThan(15);
});

test('a node knows from the first records that a sync is large, and forgets that once it is done', async () => {
  const world = new World(1, 2);
  const [provider, consumer] = world.nodes;
  consumer.peers.push(provider);
  await provider.start();
  await provider.registerMany(1500, { name: 'service' });
  await consumer.start();
  let knownAtFirst;
  consumer.registry.once('change', () => (knownAtFirst = consumer.replica.backlog));
  await world.run(1000);
  expect(knownAtFirst).toBeGreaterThan(1000);
  expect([consumer.view().length, consumer.replica.backlog]).toEqual([1500, 0]);
});

test('reconnecting with nothing changed costs about the same with 1,000 services as with 10', async () => {
  const costs = [];
  for (const services of [10, 1000]) {
    const world = await wired(2, [[1, 0]]);
    const [provider, consumer] = world.nodes;
    await provider.registerMany(services, { name: 'service' });
    await world.run(1000);
    const before = provider.bytesSent + consumer.bytesSent;
    consumer.replica.openLinks[0].wire.close('dropped');
    await world.run(3000);
    expect(consumer.view()).toHaveLength(services);
    costs.push(provider.bytesSent + consumer.bytesSent - before);
  }
  expect(costs[1]).toBeLessThan(costs[0] * 2);
});

test('whatever changed while a node was away, it fetches little else', async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(fc.constantFrom('add', 'change', 'remove'), fc.nat(199)), { maxLength: 5 }),
      async (changes) => {
        const world = await wired(2, [[1, 0]]);
        const [provider, consumer] = world.nodes;
        const ids = await provider.registerMany(200, { name: 'service' });
        await world.run(500);
        world.cut.add([0, 1]);
        await world.run(8000);
        const before = consumer.replica.intake.counts.received;
        for (const [action, index] of changes) {
          if (action !== 'remove')
            await provider.register(
              { name: 'service', description: 'changed' },
              action === 'change' ? ids[index] : undefined,
            );
          else if (provider.registrar.byId.has(ids[index])) await provider.unregister(ids[index]);
        }
        world.cut.clear();
        await world.run(5000);
        expect(consumer.view()).toEqual(provider.view());
        expect(consumer.replica.intake.counts.received - before).toBeLessThanOrEqual(2 + 30 * changes.length);
      },
    ),
    { seed: 3, numRuns: 10 },
  );
});

test('losing one link of a ring hides nothing', async () => {
  for (const lose of ['closed', 'cut']) {
    const world = await wired(6, [
      [1, 0],
      [2, 1],
      [3, 2],
      [4, 3],
      [5, 4],
      [0, 5],
    ]);
    for (const node of world.nodes) await node.register({ name: `of-${node.index}` });
    await world.run(1000);
    const removals = world.nodes.map(removalsAt);
    if (lose === 'closed')
      world.nodes[1].replica.openLinks.find(({ key }) => key === world.nodes[0].key).wire.close('dropped');
    await world.run(12);
    world.cut.add([0, 1]);
    await world.run(15_000);
    expect(removals.flat()).toEqual([]);
  }
});

test('no single peer can hide a provider that another link reaches', async () => {
  const world = await wired(4, [
    [1, 0],
    [2, 0],
    [3, 1],
    [3, 2],
  ]);
  const [provider, liar, , consumer] = world.nodes;
  await provider.register({ name: 'service' });
  await world.run(1000);
  const removals = removalsAt(consumer);
  liar.tamper = (frame) => (frame.includes('"records"') ? [] : [frame]);
  const toConsumer = liar.replica.openLinks.find(({ key }) => key === consumer.key);
  for (const hops of [null, 2, -1, 1, 0, 2, null, 2]) {
    toConsumer.outbox.route(provider.key, hops);
    await provider.register({ name: `after-${hops}` });
    await world.run(2000);
    expect(consumer.view()).toEqual(provider.view());
  }
  expect(removals).toEqual([]);
});

test('a relay that is the only path can withhold a withdrawal, until the TTL', async () => {
  const world = await wired(3, [
    [1, 0],
    [2, 1],
  ]);
  const [provider, relay, consumer] = world.nodes;
  const id = await provider.register({ name: 'service', ttl: 20_000 });
  await world.run(1000);
  relay.tamper = (frame) => (frame.includes('"records"') ? [] : [frame]);
  await provider.unregister(id);
  expect(await world.runUntil(() => consumer.view().length === 0, 30_000)).toBeCloseTo(19_000, -3);
});

test('hearsay cannot displace the address at which a peer was reached', async () => {
  const {
    nodes: [provider, { mesh }],
  } = await wired(2, [[1, 0]]);
  const rumours = Array.from({ length: 30 }, (_, index) => `/sim/0/${index}`);
  expect(mesh.suggest(provider.key, rumours, { hearsay: true }).addresses[0]).toBe(provider.address);
});

test('a crash is seen at the far end of a chain, and so is the return', async () => {
  const world = await wired(5, [
    [1, 0],
    [2, 1],
    [3, 2],
    [4, 3],
  ]);
  const [provider, far] = [world.nodes[0], world.nodes[4]];
  await provider.register({ name: 'service' });
  await world.run(1000);
  provider.crash();
  expect(await world.runUntil(() => far.view().length === 0, 300, 10)).toBeDefined();
  await provider.start();
  expect(await world.runUntil(() => far.view().length === 1, 3000)).toBeDefined();
});

test('a node that was itself paused does not drop a provider for the silence', async () => {
  const world = await wired(2, [[1, 0]]);
  const [provider, consumer] = world.nodes;
  await provider.register({ name: 'service' });
  await world.run(1000);
  const removals = removalsAt(consumer);
  for (const pause of [4000, 60_000]) {
    consumer.paused = true;
    await world.run(pause);
    consumer.paused = false;
    await world.run(5000);
  }
  expect([removals, consumer.view().length]).toEqual([[], 1]);
});

test('two nodes with one key are reported through a relay; a restored backup is not', async () => {
  const world = await wired(4, [
    [1, 0],
    [2, 1],
    [3, 2],
  ]);
  const [first, , , second] = world.nodes;
  const reports = [];
  first.crash();
  first.disk.tables.clear();
  first.clockError = -5000;
  first.onStart = second.onStart = ({ replica, index }) => replica.twins.on('twin', () => reports.push(index));
  await first.start();
  await world.run(15_000);
  expect(reports).toEqual([]);

  second.crash();
  Object.assign(second, { identity: first.identity, key: first.key });
  await second.start();
  await world.run(25_000);
  expect(new Set(reports)).toEqual(new Set([0, 3]));
});

test.each([1, 400])('a busy relay that withholds %i renewals cannot make them expire', async (count) => {
  const world = await wired(4, [
    [1, 0],
    [2, 0],
    [3, 1],
    [3, 2],
  ]);
  const [provider, , , consumer] = world.nodes;
  await provider.registerMany(count, { name: 'service', ttl: 20_000 });
  await world.run(1000);
  const isFollowed = ({ replica }) =>
    replica.openLinks.some(({ key, follows }) => key === consumer.key && [...follows].some(({ size }) => size > count));
  const liar = world.nodes.slice(1, 3).find(isFollowed);
  liar.tamper = (bytes) => {
    const frame = JSON.parse(bytes);
    if (frame.kind !== 'records') return frame.kind === 'done' ? [] : [bytes];
    return [Buffer.from(JSON.stringify({ ...frame, records: frame.records.filter(({ name }) => name !== 'service') }))];
  };
  const removals = removalsAt(consumer);
  const id = await liar.register({ name: 'noise' });
  for (let step = 0; step < 250; step++) {
    await liar.register({ name: 'noise', description: `${step}` }, id);
    await world.run(100);
  }
  expect(removals).toEqual([]);
  expect(consumer.view()).toHaveLength(count + 1);
});

test('a late answer to an earlier digest does not end the comparison that follows it', async () => {
  const world = await wired(3, [
    [1, 0],
    [2, 0],
    [2, 1],
  ]);
  const [provider, relay, consumer] = world.nodes;
  await provider.registerMany(8, { name: 'service' });
  await world.run(1000);
  relay.tamper = (frame) => (frame.includes('"records"') || frame.includes('"have"') ? [] : [frame]);
  const held = [];
  provider.tamper = (frame) => (frame.includes('"done"') && held.length === 0 ? held.push(frame) && [] : [frame]);
  const compare = () => consumer.replica.intake.compareEverything();
  compare();
  await world.run(3000);
  provider.tamper = () => [];
  await provider.register({ name: 'missed' });
  await world.run(20);
  provider.tamper = (frame) => (frame.includes('"done"') ? [...held.splice(0), frame] : [frame]);
  compare();
  await world.run(3000);
  expect(consumer.view()).toEqual(provider.view());
});
