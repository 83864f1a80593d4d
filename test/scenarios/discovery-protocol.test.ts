import { Home, serve } from '../support/cli.js';
import { names, startNode, watching } from '../support/library.js';
import { startOldPeer } from '../support/old-peer.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';

const namesIn = (services) => services.map(({ name }) => name);

test('a node queries a peer on libp2p 2, and advertises to it, inside its rate limit', async () => {
  const peer = await startOldPeer();
  const many = Array.from({ length: 100 }, (_, index) => peer.signer.descriptor(`filler-${index}`));
  const expired = peer.signer.descriptor('expired', { tags: ['rare'], advertisedAt: Date.now() - 400_000 });
  await peer.ask('offer', [
    ...many,
    expired,
    new Signer().descriptor('untrusted', { tags: ['rare'] }),
    peer.signer.descriptor('wanted', { tags: ['rare'] }),
  ]);
  const node = await startNode({ peers: [peer.address] });
  await node.allowAgent(peer.key);
  expect(await names(node, { tags: ['rare'], limit: 1 })).toEqual(['wanted']);
  expect(await names(node, { tags: ['rare'], metadata: { unknown: 'to it' } })).toEqual([]);

  await node.registerService({ name: 'too-large', description: 'x'.repeat(513) });
  const descriptor = await node.registerService({ name: 'ours' });
  const advertisements = async () => (await peer.ask('received')).filter(({ kind }) => kind === 'advertisement');
  await eventually(async () =>
    expect(await advertisements()).toEqual([
      { kind: 'advertisement', descriptor, senderPeerId: node.peerId, timestamp: expect.any(Number) },
    ]),
  );

  for (let count = 0; count < 40; count++)
    await Promise.all([node.discoverServices(), node.registerService({ name: 'more' })]);
  expect((await peer.ask('received')).length).toBeLessThanOrEqual(30);
});

test('a peer on libp2p 2 queries a node and advertises to it', async () => {
  const [peer, node] = await Promise.all([startOldPeer(), startNode()]);
  const [address] = node.multiaddrs;
  await node.registerService({ name: 'too-large', tags: ['t'], metadata: { key: 'x'.repeat(513) } });
  const ours = await node.registerService({ name: 'ours', tags: ['t'] });
  for (let count = 0; count < 150; count++) await node.registerService({ name: 'many' });

  const replies = await peer.ask('exchange', address, [
    { kind: 'unknown' },
    { kind: 'query', query: { tags: ['t'], future: 1 }, requestId: 'a' },
    { kind: 'query', query: { name: 'none' }, requestId: 'b' },
    { kind: 'query', query: { name: 'MANY' }, requestId: 'c' },
  ]);
  expect(replies[0]).toEqual({
    kind: 'result',
    requestId: 'a',
    result: { services: [ours], responderId: node.peerId, timestamp: expect.any(Number) },
  });
  expect(replies.map(({ requestId, result }) => [requestId, result.services.length])).toEqual([
    ['a', 1],
    ['b', 0],
    ['c', 100],
    ['c', 50],
  ]);
  expect(await peer.query(address, { limit: 3 })).toHaveLength(3);

  expect(await peer.advertise(address, peer.signer.descriptor('too-early'))).toEqual([]);
  await node.allowAgent(peer.key);
  const theirs = peer.signer.descriptor('theirs', { futureField: { z: 1, a: 2 } });
  await peer.advertise(address, theirs);
  expect(await node.discoverServices({ provider: peer.key })).toEqual([theirs]);
});

test('a peer that dials in is queried, and its records are relayed and live for their TTL', async () => {
  const [peer, node] = await Promise.all([startOldPeer(), startNode()]);
  const far = await startNode({ peers: node.multiaddrs });
  await Promise.all([node.allowAgent(peer.key), node.allowAgent(far.publicKey), far.allowAgent(peer.key)]);
  const next = await watching(far);
  await peer.ask('offer', [peer.signer.descriptor('brief', { ttl: 4000 })]);
  await peer.ask('dial', node.multiaddrs[0]);
  expect(await next()).toBe('added brief');
  expect(await next()).toBe('removed brief expired');
});

test('a stranger cannot forge, alter, roll back or overwrite a service, and each refusal is explained', async () => {
  const [peer, node] = await Promise.all([startOldPeer(), serve()]);
  const [provider, other] = [new Signer(), new Signer()];
  await node.json(['trust', 'allow', provider.key, other.key]);
  const old = provider.descriptor('old', { advertisedAt: Date.now() - 1000 });
  await peer.advertise(
    node.address,
    provider.descriptor('current', { id: old.id }),
    old,
    other.descriptor('same-id', { id: old.id }),
    { ...provider.descriptor('altered'), ttl: 600_000 },
    peer.signer.descriptor('forged', { providerPubkey: provider.key, providerPeerId: provider.peerId }),
    provider.descriptor('misdirected', { providerPeerId: peer.signer.peerId }),
    provider.descriptor('future', { advertisedAt: Date.now() + 120_000 }),
    provider.descriptor('past', { advertisedAt: Date.now() - 301_000 }),
    provider.descriptor('year-long', { advertisedAt: Date.now() - 86_401_000, ttl: 31_536_000_000 }),
  );
  expect(await node.names()).toEqual(['current', 'same-id']);
  expect(await node.hidden()).toEqual(
    expect.arrayContaining([
      'bad-signature altered',
      'bad-signature forged',
      'wrong-peer-id misdirected',
      'clock-skew future',
      'expired past',
      'expired year-long',
    ]),
  );

  await node.stop();
  await node.serve();
  const update = provider.descriptor('updated', { id: old.id });
  await peer.advertise(node.address, old, update);
  await node.stop();
  await node.serve();
  await peer.advertise(node.address, old);
  expect(await node.names()).toEqual([]);
});

test('a stranger cannot replay a withdrawn service, even after a restart', async () => {
  const [peer, provider] = await Promise.all([startOldPeer(), serve()]);
  const node = await serve('--peer', provider.address);
  await node.allow(provider);
  const [unregistered, stopped] = [await provider.register('unregistered'), await provider.register('stopped')];
  await provider.json(['unregister', 'unregistered']);
  await peer.advertise(node.address, unregistered);
  expect(await node.names()).toEqual(['stopped']);
  await provider.stop();
  await node.stop();
  await node.serve();
  await peer.advertise(node.address, unregistered, stopped);
  expect(await node.names()).toEqual([]);
});

test('short-lived commands query and deliver to a peer that speaks only discovery', async () => {
  const peer = await startOldPeer();
  await peer.ask('offer', [peer.signer.descriptor('theirs', { tags: ['skill:x'] })]);
  const home = new Home();
  expect(await home.names('--peer', peer.address, '--trust', peer.key, '--tag', 'skill:*')).toEqual(['theirs']);
  const descriptor = await home.register('ours', '--peer', peer.address);
  expect((await peer.ask('received')).at(-1).descriptor).toMatchObject({ id: descriptor.id, name: 'ours' });
});

test.each([
  ['own', ['hub']],
  ['all', ['hub', 'member']],
  ['none', []],
])('under share %s a stranger reads %j, by either protocol, and never a private provider', async (share, expected) => {
  const [peer, hub] = await Promise.all([startOldPeer(), startNode({ share })]);
  const [member, hidden] = await Promise.all([
    startNode({ listen: [], peers: hub.multiaddrs }),
    startNode({ listen: [], peers: hub.multiaddrs, share: 'none' }),
  ]);
  await Promise.all([
    hub.allowAgent(member.publicKey),
    hub.allowAgent(hidden.publicKey),
    hidden.allowAgent(hub.publicKey),
    member.allowAgent(hub.publicKey),
  ]);
  await Promise.all(Object.entries({ hub, member, hidden }).map(([name, node]) => node.registerService({ name })));
  await eventually(async () => expect(await names(hub)).toEqual(['hidden', 'hub', 'member']));

  expect(namesIn(await peer.query(hub.multiaddrs[0]).catch(() => []))).toEqual(expected);
  const stranger = await startNode({ listen: [], peers: hub.multiaddrs });
  for (const { publicKey } of [hub, member, hidden]) await stranger.allowAgent(publicKey);
  expect(await names(stranger)).toEqual(expected);

  // Asking for them outright, as no honest node would, gets no more.
  const sums = [hub, member, hidden].map(({ publicKey }) => [publicKey, [0]]);
  const hello = { kind: 'hello', run: '0'.repeat(32), running: false, time: Date.now(), credentials: 0 };
  const frames = await peer
    .ask('converse', hub.multiaddrs[0], [hello, { kind: 'digest', salt: 1, sums }], 'done')
    .catch(() => []);
  expect(namesIn(frames.flatMap(({ records = [] }) => records).filter(({ name }) => name))).toEqual(expected);

  await hub.allowAgent(peer.key);
  await eventually(async () =>
    expect(namesIn(await peer.query(hub.multiaddrs[0]))).toEqual(['hidden', 'hub', 'member']),
  );
});

test('a query is answered after all the advertisements that came before it on its stream', async () => {
  const [peer, node] = await Promise.all([startOldPeer(), startNode()]);
  await node.allowAgent(peer.key);
  // More than a stream's first window holds.
  const advertisements = Array.from({ length: 700 }, () => ({
    kind: 'advertisement',
    descriptor: peer.signer.descriptor('many'),
  }));
  const replies = await peer.ask('exchange', node.multiaddrs[0], [
    ...advertisements,
    { kind: 'query', query: {}, requestId: 'a' },
  ]);
  expect(replies.flatMap(({ result }) => result.services)).toHaveLength(700);
});
