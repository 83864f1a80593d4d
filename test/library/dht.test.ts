import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Home } from '../support/cli.js';
import { startNode, watching } from '../support/library.js';
import { startOldPeer } from '../support/old-peer.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';

/** A line of nodes, each given only the one before. None trusts another. */
async function line(signers) {
  const nodes = [];
  for (const { privateKey } of signers) {
    // The first announces itself while it has only the second to hear of. Nothing shows when; too soon only eases the test.
    if (nodes.length === 2) await sleep(1000);
    nodes.push(await startNode({ privateKey, peers: nodes.at(-1)?.multiaddrs }));
  }
  return nodes;
}

/** Keys for a line of four in which no node is led to another, and the way from the last to the first leads away. */
function awkwardSigners() {
  const place = ({ key }) => BigInt(`0x${hash('sha256', Buffer.from(`002408011220${key}`, 'hex'))}`);
  for (;;) {
    const signers = Array.from({ length: 4 }, () => new Signer());
    const [a, b, c, d] = signers.map(place);
    if ((b ^ a) > (c ^ a) && (a ^ c) > (b ^ c) && (b ^ d) > (c ^ d)) return signers;
  }
}

test('a node finds a provider that it allows, through peers that trust neither', async () => {
  const nodes = await line(awkwardSigners());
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
  const [hub, listed] = await line([new Signer(), new Signer()]);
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
