// Grows a simulated fleet in which each node is given one address, and measures what a change and an idle minute cost.
import { World } from './world.js';

const CHANGES = 20;
const CHANGE_EVERY = 300;
const IDLE = 3000;

export async function measureFleet(size, onProgress = () => undefined) {
  const world = new World(1, size);
  const { nodes, dice } = world;
  world.persists = false;
  for (const node of nodes) {
    // The first hundred are all given the first node's address, and each later one that of any node before it.
    node.peers = node.index > 0 ? [nodes[node.index < 100 ? 0 : dice.below(node.index)]] : [];
    await node.start();
    await node.register({ name: `service-${node.index}`, ttl: 3_600_000 });
  }
  const complete = (some) => some.every(({ registry }) => registry.shown.local + registry.shown.remote === some.length);
  if ((await world.runUntil(() => complete(nodes), 60_000, 100)) === undefined)
    throw new Error('the fleet did not converge');
  onProgress(`all see all after ${world.time} simulated ms`);
  await world.run(4000);

  const sent = () => nodes.reduce((sum, { bytesSent }) => sum + bytesSent, 0);
  const beforeIdle = sent();
  await world.run(IDLE);
  const beforeChanges = sent();
  const links = nodes.map(({ replica }) => replica.openLinks.length);

  const changes = new Map();
  let copies = 0;
  world.onFrame = (node, frame, from) => {
    for (const [, id] of frame.toString().matchAll(/"id":"(\w+)"/g)) {
      const hops = changes.get(id);
      copies++;
      if (!hops.has(node)) hops.set(node, hops.get(from) + 1);
    }
  };
  for (let change = 0; change < CHANGES; change++) {
    const origin = dice.pick(nodes);
    changes.set(await origin.register({ name: 'change', ttl: 3_600_000 }), new Map([[origin, 0]]));
    await world.run(CHANGE_EVERY);
  }
  await world.run(1500);
  const reached = Math.min(...[...changes.values()].map((hops) => hops.size));
  if (reached < size) throw new Error(`a change reached ${reached} of ${size} nodes`);
  const mostHops = Math.max(...[...changes.values()].flatMap((hops) => [...hops.values()]));
  const changingSeconds = (CHANGES * CHANGE_EVERY + 1500) / 1000;
  const idleBytesPerSecond = (beforeChanges - beforeIdle) / size / (IDLE / 1000);
  return {
    nodes: size,
    mostHops,
    copiesPerNode: copies / CHANGES / (size - 1),
    meanLinks: links.reduce((sum, count) => sum + count) / size,
    mostLinks: Math.max(...links),
    idleBytesPerSecond: Math.round(idleBytesPerSecond),
    bytesPerChange: Math.round(((sent() - beforeChanges) / size - changingSeconds * idleBytesPerSecond) / CHANGES),
  };
}
