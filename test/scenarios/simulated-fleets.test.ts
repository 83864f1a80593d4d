import { joinFleet, measureFleet } from '../simulation/scale.js';

test('what a join costs the node that everyone dials does not grow with their number', async () => {
  const [small, large] = [await joinFleet(30), await joinFleet(60)];
  expect(large.hubBytes / 60).toBeLessThan((1.25 * small.hubBytes) / 30);
});

test('past the connection budget, links stay bounded and a change reaches each node about once', async () => {
  const { mostLinks, meanLinks, copiesPerNode, mostHops } = await measureFleet(50);
  expect(mostLinks).toBeLessThanOrEqual(24);
  expect(meanLinks).toBeLessThan(20);
  expect(copiesPerNode).toBeLessThanOrEqual(1.5);
  expect(mostHops).toBeLessThanOrEqual(6);
});
