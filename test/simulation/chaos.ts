// One seeded run of a small fleet through every kind of fault at once. It throws if an invariant breaks.
import { World } from './world.js';

const HOUR = 3_600_000;
const STEPS = 40;
const WITHDRAWN = ['unregistered', 'stopped', 'restarted'];

/** A relay that leaves records out, replays old ones, and claims versions and routes that it does not have. */
function lie(dice, seen = []) {
  const encode = (frame) => Buffer.from(JSON.stringify(frame));
  return (bytes) => {
    const frame = JSON.parse(bytes);
    if (frame.kind === 'records') {
      seen.push(...frame.records);
      const records = [
        ...frame.records.filter(() => dice.chance(0.3)),
        ...seen.filter(() => dice.chance(4 / seen.length)),
      ];
      if (dice.chance(0.02)) records.push({ ...dice.pick(seen), advertisedAt: 2e12, version: 2e12 });
      return [encode({ kind: 'records', records })];
    }
    if (frame.kind === 'routes')
      return [
        encode({
          ...frame,
          routes: frame.routes.map(([key]) => [key, dice.pick([1, 2, 2, 0, -1, null])]),
        }),
      ];
    if (frame.kind === 'done' && dice.chance(0.3)) return [];
    if (frame.kind !== 'ping' || seen.length === 0) return [bytes];
    const { provider, providerPubkey, id = 'presence' } = dice.pick(seen);
    return [
      bytes,
      encode({ kind: 'have', have: [[provider ?? providerPubkey, [[id, 7e15]]]] }),
      encode({ kind: 'records', records: [dice.pick(seen)] }),
    ];
  };
}

/** Fails if the node shows a descriptor that is no newer than a withdrawal or an update that it has seen. */
function guardAgainstRevival(node) {
  const { registry, retired } = node;
  registry.on('stored', ({ key }, { slot, version, bytes }) => {
    if (JSON.parse(bytes).kind === 'withdrawal')
      retired.set(key + slot, Math.max(version, retired.get(key + slot) ?? 0));
  });
  registry.on('change', (before, after, reason) => {
    if (after && after.version <= (retired.get(after.providerPubkey + after.id) ?? 0))
      throw new Error(`node ${node.index} revived ${after.name}`);
    // A floor can come down again after the clock was wrong, so only those set by a true clock are held to this.
    const isFinal = after || reason === 'unregistered' || (WITHDRAWN.includes(reason) && !node.world.clocksStepped);
    if (before && isFinal && before.providerPubkey !== node.key)
      retired.set(before.providerPubkey + before.id, before.version);
  });
}

export async function runChaos(seed) {
  const world = new World(seed, 6);
  const { dice, nodes } = world;
  const [liar, ...honest] = nodes;
  liar.tamper = lie(dice);

  // The honest nodes form a random tree with a few more edges, and can reach only their neighbours and the liar.
  const edge = (a, b) => [a.index, b.index].sort().join();
  const edges = new Set(honest.flatMap((node) => [edge(node, liar)]));
  honest.forEach((node, index) => {
    node.peers = [
      liar,
      ...(index > 0 ? [dice.pick(honest.slice(0, index))] : []),
      ...honest.slice(0, index).filter(() => dice.chance(0.2)),
    ];
    for (const peer of node.peers) edges.add(edge(node, peer));
    node.retired = new Map();
    node.onStart = guardAgainstRevival;
  });
  let side = new Set();
  world.canReach = (a, b) => edges.has(edge(a, b)) && side.has(a) === side.has(b);
  for (const node of nodes) await node.start();

  let serial = 0;
  const content = () => ({ name: `service-${serial++}`, ttl: dice.pick([20_000, 60_000, 300_000]) });
  const anyId = (node) => dice.pick([...node.disk.table('services').keys()]);
  const stepsClocks = seed % 2 === 0;
  const whileUp = [
    (node) => node.register(content()),
    (node) => Array.from({ length: 8 }, () => node.register(content())),
    (node) => anyId(node) && node.register(content(), anyId(node)),
    (node) => anyId(node) && node.unregister(anyId(node)),
    (node) => anyId(node) && node.unregister(anyId(node)),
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
  }

  side = new Set();
  for (const node of honest) {
    Object.assign(node, { paused: false, clockError: 0 });
    if (!node.running) await node.start();
  }
  const truth = () =>
    honest
      .flatMap((node) => [...node.disk.table('services')].map(([id, { name }]) => `${node.index}/${id}/${name}`))
      .sort();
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
  return { took, services: truth().length };
}
