import { mightMatch } from '../../src/sync/spot.js';
import { chain, removalsAt, tell, wired } from './topologies.js';

const askToKeep = (node, keep) => tell(node, { backBy: node.registry.clock.now() + keep });

/** A provider, a relay that has stopped to restart, and two nodes in a line beyond it. */
async function withRelayAway(keep) {
  const world = await wired(4, chain(4));
  const [provider, relay, ...consumers] = world.nodes;
  await provider.register({ name: 'api' });
  askToKeep(relay, keep);
  await world.run(200);
  const removals = consumers.map(removalsAt);
  relay.crash();
  async function comeBack() {
    await relay.start();
    tell(relay);
  }
  return { world, provider, consumers, removals, comeBack };
}

test('a relay that restarts removes nothing that it relays, and changes flow again after it', async () => {
  const { world, provider, consumers, removals, comeBack } = await withRelayAway(30_000);
  await world.run(10_000);
  await comeBack();
  await provider.register({ name: 'later' });
  await world.run(60_000);
  expect([removals, consumers.map((each) => each.view().length)]).toEqual([
    [[], []],
    [2, 2],
  ]);
});

test('a provider that crashes while its relay restarts is gone soon after the relay is back', async () => {
  const { world, provider, removals, comeBack } = await withRelayAway(30_000);
  provider.crash();
  await world.run(1000);
  await comeBack();
  await world.run(12_000);
  expect(removals).toEqual([['api unreachable'], ['api unreachable']]);
});

test('a relay that asks to be kept for an hour keeps what it relayed for under a minute', async () => {
  const { world, removals } = await withRelayAway(3_600_000);
  await world.run(45_000);
  expect(removals[1]).toEqual(['api unreachable']);
});

test('a relay that does not come back leaves its only peer in doubt about what it relayed', async () => {
  const world = await wired(3, chain(3));
  const [provider, relay, node] = world.nodes;
  await provider.register({ name: 'api' });
  askToKeep(relay, 30_000);
  await world.run(200);
  relay.crash();
  await world.run(45_000);
  expect([node.view(), node.replica.blindSpots.causeFor(mightMatch({ name: 'api' }))]).toEqual([[], 'relay-lost']);
});
