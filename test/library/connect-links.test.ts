// Calls share connections with links, which come and go for reasons of their own.
import { readService } from '../../src/model/service.js';
import { DEFAULT_SETTINGS } from '../../src/model/settings.js';
import { RunningNode } from '../../src/node/running-node.js';
import { trustOperations } from '../../src/operations/trust.js';
import { silent } from '../../src/util/log.js';
import { backend, echoes } from '../support/calls.js';
import { later } from '../support/dispose.js';
import { eventually } from '../support/wait.js';

globalThis.LEYLINE_VERSION = 'test';

async function startNode(settings) {
  const listen = ['/ip4/127.0.0.1/tcp/0'];
  const node = await RunningNode.start({
    settings: { ...DEFAULT_SETTINGS, listen, mdns: false, ...settings },
    log: silent,
  });
  later(() => node.stop());
  return node;
}

const keyOf = (node) => node.home.trust.self;
const linkOf = (node, other) => node.peers.links.find(({ key }) => key === keyOf(other));

async function openCall(caller, provider, ...others) {
  const nodes = [caller, provider, ...others];
  for (const node of nodes) {
    const keys = nodes.filter((each) => each !== node).map(keyOf);
    await trustOperations.allow.run(node, { keys, terms: {} }, {});
  }
  const service = readService({ name: 'echo', expose: (await backend()).address, allow: 'fleet' }, 'test');
  await provider.home.registrar.register([service], { save: false });
  return echoes(await caller.caller.open({ name: 'echo' }, { wait: 20_000 }));
}

/** With a referral, which a peer follows even if it has no other route yet. */
const shed = (link) => link.shed({ peers: [], providers: 0 });

/** Resolves once both ends have given up the link. */
async function ending(node, other, end) {
  const links = [linkOf(node, other), linkOf(other, node)];
  end(links[0]);
  await eventually(() => links.every(({ state }) => state === 'closed'));
}

test.each([
  ['is shed', shed],
  ['gives way to a second link', (link, node) => node.peering.replica.close(link, 'a second link to the same node')],
])('a link that %s does not cut the calls on its connection', async (_, end) => {
  const caller = await startNode();
  const provider = await startNode({ peers: caller.addresses, listen: [] });
  const call = await openCall(caller, provider);
  await ending(caller, provider, (link) => end(link, caller));
  await echoes(call);
  await echoes(await caller.caller.open({ name: 'echo' }, { wait: 20_000 }));
});

test("a relay's links that are shed do not cut the calls that go through it", async () => {
  const relay = await startNode({ relay: true });
  const hidden = { peers: relay.addresses, listen: [] };
  const [caller, provider] = [await startNode(hidden), await startNode(hidden)];
  const call = await openCall(caller, provider, relay);
  for (const node of [caller, provider]) await ending(relay, node, shed);
  await echoes(call);
});

test('a caller names a service by its ID alone, and cannot name an address or a command', async () => {
  const provider = await startNode();
  const caller = await startNode({ peers: provider.addresses });
  await openCall(caller, provider);
  const { address, sockets } = await backend();
  const plain = readService({ name: 'plain', url: address }, 'test');
  const [{ id }] = (await provider.home.registrar.register([plain], { save: false })).registrations;
  const session = await caller.peering.network.tunnels.to(keyOf(provider));
  for (const request of [id, address, 'echo', JSON.stringify({ tcp: address }), 'true', '__proto__', ''])
    await expect(session.open(request)).rejects.toMatchObject({ reason: 'not-exposed' });
  expect([sockets.length, provider.provider.outcomes.accepted]).toEqual([0, 1]);
});

test('a provider that cannot be dialled, and has no link to its caller, is asked to dial it', async () => {
  const hub = await startNode();
  const [caller, provider] = [
    await startNode({ peers: hub.addresses }),
    await startNode({ peers: hub.addresses, listen: [] }),
  ];
  await eventually(() => linkOf(provider, hub)?.introduced === true);
  // As in a large fleet, where it has links enough.
  provider.peering.network.mesh.dialWith(undefined);
  await openCall(caller, provider, hub);
  expect(linkOf(caller, provider)).toBeUndefined();
});
