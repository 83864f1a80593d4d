import { Home } from '../support/cli.js';
import { startNode, watching } from '../support/library.js';
import { startOldPeer } from '../support/old-peer.js';
import { eventually } from '../support/wait.js';

/** A line of nodes, each given only the one before. None trusts another. */
async function line(length) {
  const nodes = [await startNode()];
  while (nodes.length < length) nodes.push(await startNode({ peers: nodes.at(-1).multiaddrs }));
  return nodes;
}

test('a node finds a provider that it allows, through peers that trust neither', async () => {
  const nodes = await line(4);
  const [provider, seeker] = [nodes[0], nodes[3]];
  await provider.registerService({ name: 'far' });
  const next = await watching(seeker);
  await seeker.allowAgent(provider.publicKey);
  expect(await next()).toBe('added far');
  await eventually(async () =>
    expect(await new Home().names('--peer', nodes[2].multiaddrs[0], '--trust', provider.publicKey)).toEqual(['far']),
  );
});

test('the DHT has a protocol name of its own, and does not give away a share none node', async () => {
  const [hub, listed] = await line(2);
  const unlisted = await startNode({ peers: hub.multiaddrs, share: 'none' });
  const peer = await startOldPeer();
  const [address] = hub.multiaddrs;
  await expect(peer.ask('exchange', address, [], '/ipfs/kad/1.0.0')).rejects.toThrow();
  await expect(peer.ask('exchange', unlisted.multiaddrs[0], [], '/leyline/kad/1.0.0')).rejects.toThrow();

  // A FIND_NODE message in protobuf: type 4, and the peer ID as the key.
  const knows = async ({ publicKey }) =>
    (await peer.ask('firstFrame', address, `2a08041226002408011220${publicKey}`, '/leyline/kad/1.0.0')).includes(
      publicKey,
    );
  await eventually(() => knows(listed));
  expect(await knows(unlisted)).toBe(false);
});
