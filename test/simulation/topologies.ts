import { NODE_NOTE_ID, nodeNote } from '../../src/model/node-note.js';
import { mightMatch } from '../../src/sync/spot.js';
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

/** Has a node sign the note about itself. */
export function tell({ replica, registry }, facts) {
  replica.publisher.offer(NODE_NOTE_ID, nodeNote({ software: '0', since: registry.clock.now(), ...facts }));
}

/** `shown`, `none`, or why the node cannot tell. */
export function answerAt({ registry, replica }, filters) {
  const query = { exact: true, limit: 1, ...filters };
  return registry.find(query).length > 0
    ? 'shown'
    : (replica.blindSpots.causeFor(mightMatch(query), query.provider) ?? 'none');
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
