import { joinFleet } from './scale.js';
import { wired } from './topologies.js';

const star = (size) => Array.from({ length: size - 1 }, (_, index) => [index + 1, 0]);
const allowing = (nodes) => nodes.map(({ key }) => ({ publicKey: key, action: 'allow' }));
const served = (hub) => hub.replica.openLinks.filter(({ introduced }) => introduced);

test('nodes that can reach only a full hub come back to it, and see each other', async () => {
  const world = await wired(28, star(28));
  for (const node of world.nodes) await node.register({ name: 'service' });
  expect(await world.runUntil(() => world.nodes.every((node) => node.view().length === 28), 3000, 500)).toBeDefined();
});

test('nodes that trust only a full hub are served by it', async () => {
  const prepare = ([hub, ...others]) => others.forEach((node) => (node.trusts = allowing([hub])));
  const world = await wired(28, star(28), { prepare });
  expect(served(world.nodes[0])).toHaveLength(27);
});

test('a referral to peers that pass on less than the hub holds hides nothing', async () => {
  const { world } = await joinFleet(26);
  const [hub, provider, ...others] = world.nodes;
  const newcomer = others.pop();
  for (const node of world.nodes) node.crash();
  newcomer.disk.tables.clear();
  newcomer.isDiallable = provider.isDiallable = false;
  for (const node of others) node.trusts = allowing(world.nodes.filter((each) => each !== provider));
  provider.trusts = allowing([hub]);
  for (const node of world.nodes.slice(0, -1)) await node.start();
  await world.run(3000);
  await newcomer.start();
  await world.run(500);
  expect([Boolean(newcomer.linkTo(hub)), newcomer.view().length]).toEqual([false, 24]);
  expect(await world.runUntil(() => newcomer.view().length === 25, 6000)).toBeDefined();
});

test('a node that does not say that it can be referred is served by a full hub', async () => {
  const unreferable = (bytes) => [Buffer.from(JSON.stringify({ ...JSON.parse(bytes), referable: undefined }))];
  const world = await wired(26, star(26), { prepare: (nodes) => nodes.forEach((node) => (node.tamper = unreferable)) });
  expect(served(world.nodes[0])).toHaveLength(25);
});
