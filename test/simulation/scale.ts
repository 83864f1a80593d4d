// Grows a simulated fleet in which every node is given the same address, and measures what joining, a change and idling cost.
import { World } from './world.js';

const CHANGES = 20;
const CHANGE_EVERY = 300;
const IDLE = 3000;
const SETTLING = 6000;

/** Starts every node at once, each with the first one's address, and runs until all see all and the links have settled. */
export async function joinFleet(size, seed = 1) {
  const world = new World(seed, size);
  const { nodes } = world;
  const [hub] = nodes;
  world.persists = false;
  for (const node of nodes) {
    node.peers = node === hub ? [] : [hub];
    await node.start();
    await node.register({ name: `service-${node.index}`, ttl: 3_600_000 });
  }
  const isComplete = () => nodes.every(({ registry }) => registry.shown.local + registry.shown.remote === size);
  const took = await world.runUntil(isComplete, 60_000, 100);
  if (took === undefined) throw new Error('the fleet did not converge');
  await world.run(SETTLING);
  return { world, took, hubBytes: hub.bytesSent + hub.bytesReceived };
}

export async function measureFleet(size, onProgress = () => undefined) {
  const { world, took, hubBytes } = await joinFleet(size);
  const { nodes, dice } = world;
  onProgress(`all see all after ${took} simulated ms`);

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
    hubBytesPerJoin: Math.round(hubBytes / (size - 1)),
    mostHops,
    copiesPerNode: copies / CHANGES / (size - 1),
    meanLinks: links.reduce((sum, count) => sum + count) / size,
    mostLinks: Math.max(...links),
    idleBytesPerSecond: Math.round(idleBytesPerSecond),
    bytesPerChange: Math.round(((sent() - beforeChanges) / size - changingSeconds * idleBytesPerSecond) / CHANGES),
  };
}
