import { mightMatch } from '../../src/sync/spot.js';
import { accuse } from './liars.js';
import { chain, fullMesh, removalsAt, wired } from './topologies.js';

const shows = (node, provider) => node.view().some((service) => service.startsWith(`${provider.index}/`));
const cutAround = (world, ...side) => (world.canReach = (a, b) => side.includes(a) === side.includes(b));
const heal = (world) => (world.canReach = () => true);

describe.each([2, 3, 8])('among %d nodes', (size) => {
  test('a pause under two seconds removes nothing, whenever it begins', async () => {
    const world = await fullMesh(size);
    const removals = world.nodes.map(removalsAt);
    for (let round = 0; round < 25; round++) {
      const node = world.dice.pick(world.nodes);
      // Every other pause begins a millisecond before a ping is due.
      await world.run(round % 2 ? Math.max(0, node.replica.schedule.untilTick - 1) : world.dice.below(1000));
      node.paused = true;
      await world.run(1999);
      node.paused = false;
      await world.run(5000);
    }
    expect(removals.flat()).toEqual([]);
  });

  test('a provider that alone freezes is gone everywhere within 3.3 seconds, and nobody is cut off', async () => {
    for (let seed = 0; seed < 4; seed++) {
      const world = await fullMesh(size, seed);
      const [frozen, ...others] = world.nodes.toReversed();
      const removals = others.map(removalsAt);
      frozen.paused = true;
      expect(await world.runUntil(() => removals.every(({ length }) => length > 0), 3300, 10)).toBeDefined();
      await world.run(10_000);
      expect(removals).toEqual(others.map(() => [`of-${frozen.index} unreachable`]));
      expect(others.filter(({ replica }) => replica.isCutOff)).toEqual([]);
    }
  });
});

describe('a node that is cut off', () => {
  async function cutOff(size = 4, seed = 1) {
    const world = await fullMesh(size, seed);
    const node = world.nodes.at(-1);
    const removals = removalsAt(node);
    cutAround(world, node);
    await world.run(10_000);
    return { world, node, removals };
  }

  test.each([3, 4, 8])('removes nothing among %d nodes, before, during or after', async (size) => {
    for (let seed = 0; seed < 5; seed++) {
      const { world, node, removals } = await cutOff(size, seed);
      const states = [node.replica.isCutOff];
      node.replica.on('step', () => states.at(-1) === node.replica.isCutOff || states.push(node.replica.isCutOff));
      await world.run(world.dice.below(20_000));
      heal(world);
      await world.run(15_000);
      expect([states, removals, node.view().length]).toEqual([[true, false], [], size]);
    }
  });

  test('keeps providers that it reaches only on their own links, which fall silent one by one', async () => {
    const prepare = ([, ...providers]) => providers.forEach((each) => (each.trusts = []));
    const world = await wired(
      4,
      [
        [0, 1],
        [0, 2],
        [0, 3],
      ],
      { prepare },
    );
    const [node, ...providers] = world.nodes;
    for (const provider of providers) {
      provider.crash();
      await world.run(330);
      await provider.start();
      await provider.register({ name: 'service' });
    }
    await world.run(3000);
    const removals = removalsAt(node);
    for (const { index } of providers) world.cut.add([0, index]);
    await world.run(20_000);
    expect([node.replica.isCutOff, node.view().length, removals]).toEqual([true, 3, []]);
  });

  test('keeps what it knew through a hub that it is configured with and does not trust', async () => {
    const prepare = ([hub, a, b, node]) => {
      hub.share = 'all';
      node.trusts = [a, b].map(({ key }) => ({ publicKey: key, action: 'allow' }));
    };
    const world = await wired(
      4,
      [
        [1, 0],
        [2, 0],
        [3, 0],
      ],
      { prepare },
    );
    const [, a, b, node] = world.nodes;
    for (const provider of [a, b]) await provider.register({ name: 'service' });
    await world.run(1000);
    const removals = removalsAt(node);
    world.cut.add([0, 3]);
    await world.run(10_000);
    expect(node.replica.isCutOff).toBe(true);
    world.cut.clear();
    await world.run(15_000);
    expect([node.replica.isCutOff, removals]).toEqual([false, []]);
  });

  test('removes nothing when every node was cut off from every other, and the links return one by one', async () => {
    const world = await fullMesh(6);
    const removals = world.nodes.map(removalsAt);
    world.canReach = () => false;
    await world.run(20_000);
    heal(world);
    await world.run(15_000);
    expect(removals.flat()).toEqual([]);
  });

  test('keeps a provider whose address refuses it, as a firewall may', async () => {
    const { world, node, removals } = await cutOff();
    world.nodes[1].crash();
    cutAround(world, node, world.nodes[1]);
    await world.run(5000);
    expect([removals, node.replica.isCutOff]).toEqual([[], true]);
  });

  test('drops a provider that froze meanwhile, soon after it hears a peer again', async () => {
    const { world, removals } = await cutOff();
    world.nodes[1].paused = true;
    await world.run(5000);
    heal(world);
    await world.run(11_000);
    expect(removals).toEqual(['of-1 unreachable']);
  });

  test('shows no service past its TTL', async () => {
    const world = await wired(3, chain(3));
    await world.nodes[0].register({ name: 'service', ttl: 20_000 });
    await world.run(100);
    const removals = removalsAt(world.nodes[2]);
    world.cut.add([1, 2]);
    await world.run(19_000);
    expect(removals).toEqual([]);
    await world.run(2000);
    expect(removals).toEqual(['service expired']);
  });

  test('gives up after five minutes', async () => {
    const { world, node, removals } = await cutOff(3);
    await world.run(285_000);
    expect([node.replica.isCutOff, removals]).toEqual([true, []]);
    await world.run(15_000);
    expect([node.replica.isCutOff, removals.length]).toEqual([false, 2]);
  });
});

describe('what a node cannot know', () => {
  const doubt = (node, name) => node.replica.blindSpots.causeFor(mightMatch({ name, exact: true }));

  test('is what its only provider, fallen silent, now offers, until it is back or five minutes pass', async () => {
    const world = await fullMesh(2);
    const [provider, node] = world.nodes;
    await provider.register({ name: 'brief', ttl: 1000 });
    provider.paused = true;
    await world.run(3300);
    expect([shows(node, provider), doubt(node, 'of-0'), doubt(node, 'other')]).toEqual([
      false,
      'provider-lost',
      'provider-lost',
    ]);
    provider.paused = false;
    await world.run(3000);
    expect([shows(node, provider), doubt(node, 'of-0')]).toEqual([true, undefined]);
    provider.paused = true;
    await world.run(295_000);
    expect([doubt(node, 'of-0'), doubt(node, 'brief')]).toEqual(['provider-lost', 'provider-lost']);
    await world.run(10_000);
    expect(doubt(node, 'of-0')).toBeUndefined();
  });

  test.each([
    ['crashes', 2, (node) => node.crash()],
    ['falls silent while another peer is heard', 3, (node) => (node.paused = true)],
  ])('is nothing when a provider %s', async (_, size, fail) => {
    const world = await fullMesh(size);
    const [provider, node] = world.nodes;
    fail(provider);
    await world.runUntil(() => !shows(node, provider), 3300, 10);
    expect([shows(node, provider), doubt(node, 'of-0')]).toEqual([false, undefined]);
  });

  test('is what lies behind its only peer, once that has crashed', async () => {
    const world = await wired(3, chain(3));
    const [provider, relay, node] = world.nodes;
    for (const each of [provider, relay]) await each.register({ name: `of-${each.index}` });
    await world.run(500);
    relay.crash();
    await world.run(500);
    expect([node.view(), doubt(node, 'of-0'), doubt(node, 'of-1')]).toEqual([[], 'relay-lost', 'relay-lost']);
  });

  test('stays so for a moment once that peer is back, while the provider has yet to redial it', async () => {
    const world = await wired(3, chain(3));
    const [provider, relay, node] = world.nodes;
    await provider.register({ name: 'api' });
    await world.run(500);
    relay.crash();
    provider.crash();
    await world.run(500);
    await relay.start();
    await world.run(3000);
    expect([node.replica.reaches(relay.key), doubt(node, 'api')]).toEqual([true, 'relay-lost']);
    await world.run(6000);
    expect(doubt(node, 'api')).toBeUndefined();
  });

  test.each([3_600_000, -3_600_000])('is what it refuses, when it and a peer are both %d ms out', async (error) => {
    const world = await fullMesh(3);
    const [provider, ...wrong] = world.nodes;
    const doubts = () => wrong.map((node) => doubt(node, 'api'));
    for (const node of wrong) node.clockError = error;
    await world.run(2000);
    const id = await provider.register({ name: 'api', ttl: 20_000 });
    await world.run(60_000);
    expect([...doubts(), doubt(wrong[0], 'other')]).toEqual(['provider-skew', 'provider-skew', undefined]);
    await provider.unregister(id);
    await world.run(500);
    expect(doubts()).toEqual([undefined, undefined]);
  });
});

describe('in an idle fleet of 16', () => {
  test('a node sends under 2.6 pings a second, and ticks about once', async () => {
    const world = await fullMesh(16);
    const ticks = () => world.nodes.reduce((sum, node) => sum + node.ticks, 0);
    const before = ticks();
    let frames = 0;
    world.onFrame = () => frames++;
    await world.run(60_000);
    expect(frames / 16 / 60).toBeLessThan(2.6);
    expect((ticks() - before) / 16 / 60).toBeLessThan(1.2);
  });

  test('a peer that does not ask for fewer pings gets one every second', async () => {
    const world = await fullMesh(16);
    const old = world.nodes[5];
    old.crash();
    old.tamper = (bytes) => {
      const { relaxed: _, ...frame } = JSON.parse(bytes);
      return frame.kind === 'watch' ? [] : [Buffer.from(JSON.stringify(frame))];
    };
    await old.start();
    await world.run(10_000);
    const pings = [];
    world.onFrame = (node, bytes) => node === old && pings.push(JSON.parse(bytes));
    await world.run(10_000);
    expect(pings.filter(({ kind, relaxed }) => kind === 'ping' && !relaxed).length).toBeGreaterThanOrEqual(150);
  });

  test('each side of a partition drops the other within six seconds', async () => {
    const world = await fullMesh(16);
    const side = world.nodes.toSorted((a, b) => (a.key < b.key ? -1 : 1)).slice(0, 7);
    cutAround(world, ...side);
    await world.run(6000);
    expect(world.nodes.map((node) => node.view().length)).toEqual(
      world.nodes.map((node) => (side.includes(node) ? 7 : 9)),
    );
  });

  test('a withdrawal gets round a relaxed link that has been cut', async () => {
    const world = await fullMesh(16);
    const [provider] = world.nodes;
    const node = world.nodes.find((each) => each.linkTo(provider)?.pulse.isRelaxed);
    world.canReach = (a, b) => ![a, b].every((each) => each === node || each === provider);
    await provider.unregister(provider.services[0].id);
    expect(await world.runUntil(() => !shows(node, provider), 1500)).toBeDefined();
  });

  test('a peer that accuses others hides none of them, even during a short pause', async () => {
    const world = await fullMesh(16);
    const [liar, ...honest] = world.nodes;
    liar.tamper = accuse(honest.slice(0, 8));
    const removals = honest.map(removalsAt);
    for (const node of honest.slice(0, 8)) {
      await world.run(5000);
      node.paused = true;
      for (const { outbox } of liar.replica.openLinks)
        outbox.urgent({ kind: 'ping', time: 0, links: 0, relaxed: true });
      await world.run(1900);
      node.paused = false;
    }
    expect(removals.flat()).toEqual([]);
  });
});

test("a node's pings fall on its clock's whole seconds, and a step of that clock leaves no longer gap", async () => {
  const world = await wired(2, [[1, 0]]);
  const [sender] = world.nodes;
  const heardAt = [];
  world.onFrame = (_, frame, from) => {
    const { kind, time } = JSON.parse(frame);
    if (from === sender && kind === 'ping') heardAt.push({ time, at: world.time });
  };
  for (const step of [0, 337, -1900, 996]) {
    sender.clockError += step;
    await world.run(3000);
    expect(heardAt.at(-1).time % 1000).toBe(0);
  }
  expect(Math.max(...heardAt.slice(1).map(({ at }, index) => at - heardAt[index].at))).toBeLessThanOrEqual(1005);
});
