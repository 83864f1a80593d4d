// Grows a simulated fleet from one address, and measures what a change and an idle minute cost.
import { World } from './world.js';

const JOINING_TAKES = 2000;
const CHANGES = 20;
const IDLE = 10_000;

export async function measureFleet(size, seed = 1) {
  const world = new World(seed, size);
  const { nodes, dice } = world;
  world.persists = false;
  for (const node of nodes) {
    node.peers = node.index > 0 ? [nodes[0]] : [];
    await node.start();
    node.register({ name: `service-${node.index}`, ttl: 3_600_000 });
    await world.run(Math.ceil(JOINING_TAKES / size));
  }
  const complete = (some) => some.every(({ registry }) => registry.shown.local + registry.shown.remote === some.length);
  if ((await world.runUntil(() => complete(nodes), 60_000, 500)) === undefined)
    throw new Error('the fleet did not converge');
  await world.run(10_000);

  const sent = () => nodes.reduce((sum, { bytesSent }) => sum + bytesSent, 0);
  const beforeIdle = sent();
  await world.run(IDLE);
  const beforeChanges = sent();
  const links = nodes.map(({ replica }) => replica.openLinks.length);

  let [copies, mostHops, slowestMs] = [0, 0, 0];
  for (let change = 0; change < CHANGES; change++) {
    const [origin, id, start] = [dice.pick(nodes), dice.hex(32), world.time];
    const hops = new Map([[origin, 0]]);
    world.onFrame = (node, frame, from) => {
      if (!frame.includes(`"id":"${id}"`)) return;
      copies++;
      if (hops.has(node)) return;
      hops.set(node, hops.get(from) + 1);
      slowestMs = Math.max(slowestMs, world.time - start);
    };
    origin.register({ name: 'change', ttl: 3_600_000 }, id);
    await world.run(1500);
    if (hops.size < size) throw new Error(`a change reached ${hops.size} of ${size} nodes`);
    mostHops = Math.max(mostHops, ...hops.values());
  }
  const idleBytesPerSecond = (beforeChanges - beforeIdle) / size / (IDLE / 1000);
  return {
    nodes: size,
    mostHops,
    slowestMs,
    copiesPerNode: copies / CHANGES / (size - 1),
    meanLinks: links.reduce((sum, count) => sum + count) / size,
    mostLinks: Math.max(...links),
    idleBytesPerSecond: Math.round(idleBytesPerSecond),
    bytesPerChange: Math.round((sent() - beforeChanges) / size / CHANGES - 1.5 * idleBytesPerSecond),
  };
}
