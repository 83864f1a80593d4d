// Nodes that run with one key.
import { nag } from './liars.js';
import { answerAt, chain, removalsAt, wired } from './topologies.js';

const SEEDS = Math.ceil(Number(process.env.SIMULATION_SEEDS ?? 10) / 20);
const names = (node) => node.registry.find({}).map(({ name }) => name);
const TOPOLOGIES = {
  'at one node': [3, chain(3)],
  'only through other nodes': [5, chain(5)],
  'in a fleet where all are linked': [4, [...chain(4), [0, 2], [3, 1]]],
};

/** The first node serves `first`. The last is stopped, with a copy of its key and its services, and one more. */
async function cloned([size, pairs], { seed = 1, clockError = 0 } = {}) {
  const world = await wired(size, pairs, { seed });
  const [first, ...consumers] = world.nodes;
  const clone = consumers.pop();
  await clone.stop();
  await first.register({ name: 'first' });
  await world.run(500);
  Object.assign(clone, { identity: first.identity, key: first.key, clockError });
  clone.disk.tables = structuredClone(first.disk.tables);
  const service = { name: 'second', tags: [], ttl: 300_000, metadata: {}, description: '' };
  clone.disk.note(['registrations', 'second', { id: '2'.repeat(32), service }]);
  const allShow = (...expected) => consumers.every((node) => names(node).join() === expected.join());
  const standing = () => [first, clone].map(({ replica }) => replica.publisher.isStandingBy);
  return { world, first, clone, consumers, allShow, standing };
}

describe.each(Object.entries(TOPOLOGIES))('twins that meet %s', (_, topology) => {
  test.each([0, -5000, 5000])(
    'the later one stands by and hides nothing, with its clock %d ms out',
    async (clockError) => {
      const { world, first, clone, consumers, allShow, standing } = await cloned(topology, { clockError });
      const removals = consumers.map(removalsAt);
      await clone.start();
      await world.run(12_000);
      first.paused = true;
      await world.run(1900);
      first.paused = false;
      await world.run(3000);
      expect([removals.flat(), allShow('first'), standing()]).toEqual([[], true, [false, true]]);
    },
  );

  test.each([
    ['stops', (node) => node.stop(), 500],
    ['crashes', (node) => node.crash(), 4500],
    ['freezes', (node) => (node.paused = true), 4500],
  ])('the later one takes over when the first %s', async (how, end, within) => {
    const { world, first, clone, consumers, allShow } = await cloned(topology, { clockError: -5000 });
    await clone.start();
    await world.run(5000);
    await end(first);
    let wasDenied = false;
    const hasTakenOver = () => {
      wasDenied ||= consumers.some((node) => answerAt(node, { name: 'first' }) === 'none');
      return allShow('first', 'second');
    };
    expect(await world.runUntil(hasTakenOver, within, 5)).toBeDefined();
    // A stop withdraws, which is knowledge.
    if (how !== 'stops') expect(wasDenied).toBe(false);
  });

  test.each([4500, 6000, 9000])('one that wakes after %d ms takes its key back with no gap', async (ms) => {
    for (let seed = 0; seed < 3 * SEEDS; seed++) {
      const { world, first, clone, consumers, allShow, standing } = await cloned(topology, { seed });
      await clone.start();
      await world.run(2000 + world.dice.below(1000));
      first.paused = true;
      await world.run(ms);
      const said = new Set();
      const look = () => consumers.forEach((node) => said.add(answerAt(node, { name: 'first' })));
      for (const { registry } of consumers) registry.on('stored', look);
      first.paused = false;
      await world.runUntil(look, 8000, 2);
      expect([seed, said.has('none'), allShow('first'), standing()]).toEqual([seed, false, true, [false, true]]);
    }
  });

  test('of two that start together, one is soon shown whole and for good', async () => {
    for (let seed = 0; seed < SEEDS; seed++) {
      const { world, first, clone, consumers, allShow, standing } = await cloned(topology, { seed });
      await first.stop();
      clone.clockError = world.dice.pick([0, 20, -5000, 5000]);
      await first.start();
      await world.run(world.dice.below(30));
      await clone.start();
      await world.run(3000);
      const removals = consumers.map(removalsAt);
      await world.run(12_000);
      const shown = standing()[0] ? ['first', 'second'] : ['first'];
      expect([seed, standing().sort(), allShow(...shown), removals.flat()]).toEqual([seed, [false, true], true, []]);
    }
  });

  test.each([2000, 5000, 12_000])('a later one that is cut off for %d ms hides nothing on its return', async (ms) => {
    const { world, clone, consumers, standing } = await cloned(topology);
    await clone.start();
    await world.run(3000);
    const removals = consumers.map(removalsAt);
    world.cut.add([clone.index, clone.index - 1]);
    await world.run(ms);
    world.cut.clear();
    await world.run(8000);
    expect([removals.flat(), standing()]).toEqual([[], [false, true]]);
  });
});

test('when a split heals with a twin serving on each side, the first is shown on both', async () => {
  const { world, clone, allShow, standing } = await cloned([5, chain(5)], { clockError: 5000 });
  world.cut.add([1, 2]);
  await world.run(10_000);
  await clone.start();
  await world.run(3000);
  world.cut.clear();
  await world.run(8000);
  expect([allShow('first'), standing()]).toEqual([true, [false, true]]);
});

test('when both twins crash, their services are soon known to be gone', async () => {
  const { world, first, clone, consumers } = await cloned([3, chain(3)]);
  await clone.start();
  await world.run(3000);
  for (const node of [first, clone]) node.crash();
  await world.run(4000);
  expect(answerAt(consumers[0], { name: 'first' })).toBe('none');
});

test('a twin waits out a restart of the first', async () => {
  const { world, first, clone, allShow, standing } = await cloned([3, chain(3)]);
  await clone.start();
  await world.run(3000);
  first.replica.publisher.suspend(first.registry.clock.now() + 30_000);
  await world.run(100);
  first.crash();
  await world.run(10_000);
  await first.start();
  await world.run(3000);
  expect([allShow('first'), standing()]).toEqual([true, [false, true]]);
});

test.each([0, 1500, 2800])('a node that is back %d ms after a power cut is shown, and never stands by', async (ms) => {
  const { world, first, clone, allShow } = await cloned([3, chain(3)]);
  const reports = [];
  clone.onStart = ({ replica }) => replica.twins.on('twin', (addresses) => reports.push(addresses));
  first.paused = true;
  await world.run(ms);
  await clone.start();
  expect(await world.runUntil(() => allShow('first', 'second'), Math.min(2400, 3400 - ms), 10)).toBeDefined();
  expect(reports).toEqual([]);
});

test('a peer that replays claims, and says that the key is in use, cannot keep a twin standing by', async () => {
  const pairs = [...chain(3), [3, 1], [3, 2]];
  const { world, first, clone, consumers } = await cloned([4, pairs]);
  const [honest, liar] = consumers;
  const claims = [];
  const offer = nag([first]);
  let withholds = true;
  liar.tamper = (bytes) => {
    const { kind, claim } = JSON.parse(bytes);
    if (kind === 'claim' && claim.since && withholds) claims.push(bytes);
    if (kind === 'ping' && !withholds) return [...offer(bytes), ...claims];
    return kind === 'vacant' ? [] : offer(bytes);
  };
  await clone.start();
  await world.run(20_000);
  first.crash();
  withholds = false;
  clone.crash();
  await clone.start();
  await world.run(3000);
  expect(claims.length).toBeGreaterThan(10);
  expect([names(honest), clone.replica.publisher.isStandingBy]).toEqual([['first', 'second'], false]);
});

test('a claim that its key did not sign is not believed', async () => {
  const { world, first, consumers } = await cloned([3, chain(3)]);
  const { publisher } = first.replica;
  const forged = consumers[0].replica.publisher.claim({ stamp: 1, lasts: 60_000, since: 1, heard: [] });
  const heard = [[publisher.incarnation, Math.floor(first.replica.uptime)]];
  consumers[0].linkTo(first).outbox.urgent({ kind: 'claim', claim: { ...forged, provider: first.key, heard } });
  await world.run(500);
  expect(publisher.isStandingBy).toBe(false);
});
