// One seeded run of a small fleet through every kind of fault at once. It throws if an invariant breaks.
import { statedDelay, guardAgainstRevival, guardAgainstShortAnswers } from './invariants.js';
import { lie, nag } from './liars.js';
import { World } from './world.js';

const HOUR = 3_600_000;
const STEPS = 40;

export async function runChaos(seed) {
  const world = new World(seed, 6);
  const { dice, nodes } = world;
  const [liar, ...honest] = nodes;
  liar.tamper = dice.chance(0.6) ? lie(dice) : nag(honest, dice.pick(['never', 'done', 'refine']));
  // Every node is configured with the liar, so its word counts whether or not it is trusted.
  if (dice.chance(0.3)) for (const node of honest) node.trusts = world.everyone.slice(1);

  // The honest nodes form a random tree with a few or all other edges, and can reach only their neighbours and the liar.
  const density = dice.pick([0.2, 0.2, 1]);
  const edge = (a, b) => [a.index, b.index].sort().join();
  const edges = new Set(honest.flatMap((node) => [edge(node, liar)]));
  honest.forEach((node, index) => {
    node.peers = [
      liar,
      ...(index > 0 ? [dice.pick(honest.slice(0, index))] : []),
      ...honest.slice(0, index).filter(() => dice.chance(density)),
    ];
    for (const peer of node.peers) edges.add(edge(node, peer));
    node.retired = new Map();
    node.onStart = guardAgainstRevival;
  });
  let side = new Set();
  world.canReach = (a, b) => edges.has(edge(a, b)) && side.has(a) === side.has(b);
  for (const node of nodes) await node.start();

  const tally = guardAgainstShortAnswers(world, honest);

  let serial = 0;
  const content = () => ({ name: 'service', description: `${serial++}`, ttl: dice.pick([20_000, 60_000, 300_000]) });
  const anyId = (node) => dice.pick(node.services.map(({ id }) => id));
  const stepsClocks = seed % 2 === 0;
  const whileUp = [
    (node) => node.register(content()),
    (node) => node.registerMany(8, content()),
    (node) => anyId(node) && node.register(content(), anyId(node)),
    (node) => anyId(node) && node.unregister(anyId(node)),
    (node) => anyId(node) && node.unregister(anyId(node)),
    (node) => anyId(node) && node.registrar.setDrained({ service: anyId(node) }, (was) => (was ? undefined : 'work')),
    (node) => dice.pick(node.replica.openLinks)?.wire.close('dropped'),
    (node) => node.crash(),
    (node) => node.stop(dice.below(30)),
    (node) => (node.paused = true),
    (node) => (node.backup = structuredClone([node.disk.tables, node.retired])),
    () => (side = new Set(nodes.filter(() => dice.chance(0.4)))),
    () => (side = new Set()),
    (node) =>
      stepsClocks &&
      Object.assign(world, { clocksStepped: true }) &&
      (node.clockError = dice.pick([HOUR, -HOUR, 5000, -5000, 0])),
  ];
  for (let step = 0; step < STEPS; step++) {
    const node = dice.pick(honest);
    if (node.paused) node.paused = false;
    else if (node.running) await dice.pick(whileUp)(node);
    else {
      if (node.backup && dice.chance(0.5)) {
        [node.disk.tables, node.retired] = structuredClone(node.backup);
        world.restored = true;
      }
      await node.start();
    }
    await world.run(dice.pick([1, 10, 100, 500, 2500]));
    if (dice.chance(0.05)) await world.run(statedDelay(3) + 1000);
  }

  side = new Set();
  for (const node of honest) {
    Object.assign(node, { paused: false, clockError: 0 });
    if (!node.running) await node.start();
  }
  const truth = () => honest.flatMap((node) => node.truth()).sort();
  const agree = () => honest.every((node) => node.view().join() === truth().join());
  // A record from a forgotten past, signed under a wrong clock, can be left to its TTL. Nothing else may take that long.
  const took = await world.runUntil(agree, world.clocksStepped && world.restored ? 360_000 : 20_000, 250);
  if (took === undefined) {
    const wrong = honest.map((node) => ({
      node: node.index,
      missing: truth().filter((each) => !node.view().includes(each)),
      extra: node.view().filter((each) => !truth().includes(each)),
    }));
    throw new Error(`seed ${seed} did not converge: ${JSON.stringify(wrong)}`);
  }
  return { took, services: truth().length, checked: tally.checked };
}
