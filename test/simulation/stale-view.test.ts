// What a node holds can fall behind without any link failing. It must not then pass for current.
import { lookUp } from '../../src/node/lookup.js';
import { mightMatch } from '../../src/sync/spot.js';
import { chain, fullMesh, wired } from './topologies.js';

const doubtAbout = ({ replica }, name) => replica.blindSpots.causeFor(mightMatch({ name }));

describe('a node that wakes from a pause', () => {
  async function paused(duration) {
    const world = await fullMesh(4);
    const node = world.nodes.at(-1);
    node.paused = true;
    await world.run(duration);
    return { world, node, waking: node.replica.waking };
  }

  test('is out of touch from its first moment, until its network is back and it has caught up', async () => {
    const { world, node, waking } = await paused(30_000);
    await world.nodes[0].register({ name: 'new' });
    world.canReach = (a, b) => (a === node) === (b === node);
    node.paused = false;
    expect(await world.runUntil(() => !waking.isOutOfTouch, 10_000, 1)).toBeUndefined();
    world.canReach = () => true;
    expect(await world.runUntil(() => !waking.isOutOfTouch, 10_000, 1)).toBeDefined();
    expect(node.view()).toEqual(world.nodes[0].view());
  });

  test('is in touch within a moment if its links have lasted', async () => {
    const { world, node, waking } = await paused(4000);
    node.paused = false;
    expect(waking.isOutOfTouch).toBe(true);
    expect(await world.runUntil(() => !waking.isOutOfTouch, 300, 1)).toBeDefined();
  });

  test('has no doubt after one of under two seconds', async () => {
    expect((await paused(1999)).waking.isOutOfTouch).toBe(false);
  });

  test('does not wait for peers that said that they were stopping', async () => {
    const world = await wired(2, [[1, 0]]);
    const [provider, node] = world.nodes;
    node.paused = true;
    await provider.stop();
    await world.run(4000);
    node.paused = false;
    expect(await world.runUntil(() => !node.replica.waking.isOutOfTouch, 1000)).toBeDefined();
  });
});

test('a provider that died while a node was cut off is in doubt for as long as it is shown', async () => {
  const world = await fullMesh(4);
  const [dead, , , node] = world.nodes;
  world.canReach = (a, b) => (a === node) === (b === node);
  await world.run(10_000);
  dead.paused = true;
  await world.run(5000);
  world.canReach = () => true;
  await world.runUntil(() => !node.replica.isCutOff, 5000, 1);
  await world.run(2000);
  expect([node.view().length, node.replica.isRecovering]).toEqual([4, true]);
  await world.runUntil(() => !node.replica.isRecovering, 5000, 1);
  expect(node.view()).toHaveLength(3);
});

describe.each(['crash', 'stop'])("after its only provider's %s", (end) => {
  async function alone() {
    const world = await wired(2, [[1, 0]]);
    const [provider, node] = world.nodes;
    await provider.register({ name: 'api' });
    await world.run(1000);
    await provider[end]();
    await world.run(3000);
    expect(doubtAbout(node, 'api')).toBeUndefined();
    world.cut.add([0, 1]);
    return { world, node };
  }

  test('a node whose dials get no answer is in doubt about it, for five minutes', async () => {
    const { world, node } = await alone();
    await world.run(6000);
    expect([doubtAbout(node, 'api'), doubtAbout(node, 'other')]).toEqual(['provider-lost', 'provider-lost']);
    await world.run(310_000);
    expect(doubtAbout(node, 'api')).toBeUndefined();
  });

  test('a node that wakes is in doubt about it, until a dial is refused', async () => {
    const { world, node } = await alone();
    node.paused = true;
    await world.run(5000);
    node.paused = false;
    await world.run(5);
    expect(doubtAbout(node, 'api')).toBe('provider-lost');
    world.cut.clear();
    await world.run(6000);
    expect(doubtAbout(node, 'api')).toBeUndefined();
  });
});

test.each([1000, 2000, 5000])('a late renewal of a %i ms TTL is never taken for "none"', async (ttl) => {
  const world = await fullMesh(3);
  const [provider, consumer] = world.nodes;
  const id = await provider.register({ name: 'brief', ttl });
  await world.run(0.7 * ttl);
  provider.paused = true;
  const answers = new Set();
  for (let time = 0; time < 3000; time++) {
    if (time === 1900) provider.paused = false;
    answers.add(consumer.registry.find({ name: 'brief' }).length > 0 ? 'shown' : doubtAbout(consumer, 'brief'));
    expect(doubtAbout(consumer, 'other')).toBeUndefined();
    await world.run(1);
  }
  expect([...answers]).toEqual(['shown', 'late-renewal']);
  await provider.unregister(id);
  await world.run(100);
  expect(doubtAbout(consumer, 'brief')).toBeUndefined();
});

test("a crashed provider's old services are not shown again as it comes back, at any distance", async () => {
  for (let seed = 0; seed < 10; seed++) {
    const world = await wired(4, chain(4), { seed });
    const [provider, ...others] = world.nodes;
    await provider.register({ name: 'old' });
    await world.run(1000);
    provider.crash();
    await world.run(5000);
    const added = [];
    for (const { registry } of others) registry.on('change', (_, after) => after && added.push(after.name));
    provider.disk.table('registrations').clear();
    await provider.start();
    await provider.register({ name: 'new' });
    await world.runUntil(() => added.length > 0, 3000, 1);
    await world.run(200);
    expect(added).toEqual(['new', 'new', 'new']);
  }
});

test('a lookup is in doubt if that begins while its search waits for a turn', async () => {
  const world = await fullMesh(2);
  const [provider, { registry, replica }] = world.nodes;
  const home = { registry, trust: registry.trust, withProviderKey: (query) => query };
  const source = { certainty: 'current', home, peering: { replica }, refresh: async () => [] };
  const search = registry.findInSlices.bind(registry);
  registry.findInSlices = async (...args) => {
    provider.paused = true;
    await world.run(3300);
    return search(...args);
  };
  expect(await lookUp(source, { name: 'of-0' })).toMatchObject({ found: [], doubt: 'provider-lost' });
});
