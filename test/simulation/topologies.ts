import { World } from './world.js';

/** Starts a world in which only the listed pairs can reach each other. The first of each pair dials. */
export async function wired(size, pairs, { seed = 1, prepare = () => undefined } = {}) {
  const world = new World(seed, size);
  world.cut = new Set();
  const joins = (a, b) => (pair) => pair.includes(a.index) && pair.includes(b.index);
  world.canReach = (a, b) => pairs.some(joins(a, b)) && ![...world.cut].some(joins(a, b));
  for (const [from, to] of pairs) world.nodes[from].peers.push(world.nodes[to]);
  prepare(world.nodes);
  for (const node of world.nodes) await node.start();
  await world.run(3000);
  return world;
}

export function removalsAt(node) {
  const removals = [];
  node.registry.on('change', (before, after, reason) => after || removals.push(`${before.name} ${reason}`));
  return removals;
}

/** Nodes that all reach each other, each with a service, once they have gone idle. */
export async function fullMesh(size, seed = 1) {
  const world = new World(seed, size);
  for (const node of world.nodes) {
    node.peers = world.nodes.slice(0, Math.min(1, node.index));
    await node.start();
    await node.register({ name: `of-${node.index}`, ttl: 3_600_000 });
    await world.run(world.dice.below(300));
  }
  await world.run(5000);
  return world;
}

/** Pairs for `wired`, in which each node dials the one before it. */
export const chain = (size) => Array.from({ length: size - 1 }, (_, index) => [index + 1, index]);
