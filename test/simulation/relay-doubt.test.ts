import { EventEmitter } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { withoutFalseEmpty } from '../../src/node/watch.js';
import { Watchers } from '../../src/registry/watchers.js';
import { mightMatch } from '../../src/sync/spot.js';
import { chain, wired } from './topologies.js';

const doubt = (node) => node.replica.blindSpots.causeFor(mightMatch({ name: 'api', exact: true }));

/** Node 0 provides and node 1 relays, with a wrong clock. */
async function withSkewedRelay(size, pairs, error = 3_600_000) {
  const world = await wired(size, pairs, { prepare: (nodes) => (nodes[1].clockError = error) });
  await world.nodes[0].register({ name: 'api' });
  await world.run(3000);
  return world;
}

test.each([3_600_000, -3_600_000])('a relay %d ms out leaves doubt until its clock is set right', async (error) => {
  const world = await withSkewedRelay(4, [...chain(4), [3, 1]], error);
  const [provider, relay, ...behind] = world.nodes;
  const answers = () => behind.flatMap((node) => [node.view().length, doubt(node)]);
  expect(answers()).toEqual([0, 'relay-skew', 0, 'relay-skew']);
  expect(behind[0].replica.blindSpots.keys).toEqual([provider.key]);
  relay.clockError = 0;
  await world.run(5000);
  expect(answers()).toEqual([1, undefined, 1, undefined]);
});

test('a relay with a wrong clock leaves no doubt once the provider behind it has stopped', async () => {
  const world = await withSkewedRelay(4, chain(4));
  await world.nodes[0].stop();
  await world.run(3000);
  expect(doubt(world.nodes[2])).toBeUndefined();
});

test('a relay with a wrong clock leaves no doubt where another path leads round it', async () => {
  const world = await withSkewedRelay(4, [...chain(4), [3, 0]]);
  expect([world.nodes[2].view().length, doubt(world.nodes[2])]).toEqual([1, undefined]);
});

test('a watch in doubt lets other work run while it searches, and tells of a match that comes', async () => {
  const world = await withSkewedRelay(3, chain(3));
  const node = world.nodes[2];
  const { registry, replica } = node;
  await node.registerMany(100, { name: 'other' });
  const network = { discoveryPeers: { shortfalls: [] } };
  const peering = Object.assign(new EventEmitter(), { replica, network, settle: async () => undefined });
  const source = { certainty: 'current', home: { registry, trust: registry.trust }, peering };
  let [tested, mostInOneTurn] = [0, 0];
  function accept({ name }) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.25);
    mostInOneTurn = Math.max(mostInOneTurn, ++tested);
    return name === 'api';
  }
  const watch = withoutFalseEmpty(
    source,
    new Watchers(registry),
    {},
    { stopping: new AbortController().signal, accept },
  );
  const first = watch.next();
  for (; peering.listenerCount('step') === 0; await nextTurn()) tested = 0;
  const mostInDoubt = mostInOneTurn;
  await node.register({ name: 'api' });
  peering.emit('step');
  expect((await first).value.map(({ type }) => type)).toEqual(['added']);
  await watch.return();
  expect(mostInDoubt).toBeLessThan(100);
});
