import { Signer } from '../support/signer.js';
import { nag } from './liars.js';
import { chain, removalsAt, wired } from './topologies.js';

const FORGED = 'a'.repeat(128);
const trusting = (nodes) => nodes.map(({ key }) => ({ publicKey: key, action: 'allow' }));

/** A provider three hops from a consumer, to which a liar links. */
async function besieged({ isTrusted, answers, liars = 1 }) {
  const links = Array.from({ length: liars }, (_, index) => [4 + index, 3]);
  const prepare = (nodes) => {
    for (const liar of nodes.slice(4)) liar.tamper = nag([nodes[0]], answers);
    if (!isTrusted) for (const node of nodes.slice(0, 4)) node.trusts = trusting(nodes.slice(0, 4));
  };
  const world = await wired(4 + liars, [...chain(4), ...links], { prepare });
  return { world, provider: world.nodes[0], consumer: world.nodes[3], liar: world.nodes[4] };
}

describe.each([
  ['a stranger', false],
  ['a trusted peer', true],
])('%s that claims to be nearer, and nags', (_, isTrusted) => {
  test.each(['never', 'done', 'refine'])('cannot keep changes from a node (it answers: %s)', async (answers) => {
    const { world, provider, consumer, liar } = await besieged({ isTrusted, answers, liars: 2 });
    const nagging = () => {
      liar.linkTo(consumer).outbox.route(provider.key, 2);
      world.after(250, nagging);
    };
    nagging();
    const agrees = () => consumer.view().join() === provider.truth().sort().join();
    const ids = await provider.registerMany(10, { name: 'service', ttl: 60_000 });
    expect(await world.runUntil(agrees, 10_000)).toBeDefined();
    await provider.unregister(ids[0]);
    await provider.register({ name: 'new', ttl: 60_000 });
    expect(await world.runUntil(agrees, 10_000)).toBeDefined();
    const removals = removalsAt(consumer);
    await world.run(70_000);
    expect(removals).toEqual([]);
  });
});

test('a trusted peer cannot keep its turn by sending new records of its own', async () => {
  const { world, provider, consumer, liar } = await besieged({ isTrusted: true, answers: 'never' });
  const id = await provider.register({ name: 'service' });
  await world.run(10_000);
  const chatter = async () => {
    world.after(200, chatter);
    await liar.register({ name: 'noise' });
  };
  await chatter();
  await world.run(3000);
  const removals = removalsAt(consumer);
  await provider.unregister(id);
  await world.run(22_000);
  expect(removals).toEqual(['service unregistered']);
});

test("a stranger's offer does not keep a crashed provider shown", async () => {
  const { world, provider, consumer } = await besieged({ isTrusted: false, answers: 'done' });
  await provider.register({ name: 'service' });
  await world.run(1000);
  expect(consumer.view()).toHaveLength(1);
  provider.crash();
  await world.run(300);
  expect(world.nodes.slice(1, 4).flatMap((node) => node.view())).toEqual([]);
});

test("a trusted peer's offer keeps a crashed provider shown only until its TTL", async () => {
  const { world, provider, consumer } = await besieged({ isTrusted: true, answers: 'done' });
  await provider.register({ name: 'service', ttl: 20_000 });
  await world.run(6000);
  provider.crash();
  await world.run(13_000);
  expect(consumer.view()).toHaveLength(1);
  await world.run(3000);
  expect(consumer.view()).toEqual([]);
});

describe('a hub that shares all and is not trusted', () => {
  const prepare = ([provider, hub, consumer]) => {
    hub.share = 'all';
    consumer.trusts = trusting([provider]);
  };

  test('relays to a node that is configured with it, until that blocks it', async () => {
    const world = await wired(3, chain(3), { prepare });
    const [provider, hub, consumer] = world.nodes;
    await provider.register({ name: 'service' });
    await world.run(100);
    expect(consumer.view()).toEqual(provider.truth());
    consumer.registry.trust.setEntries([...consumer.trusts, { publicKey: hub.key, action: 'block' }]);
    expect(consumer.view()).toEqual([]);
  });

  test('relays to a node that it dialled only once that is configured with it', async () => {
    const world = await wired(
      3,
      [
        [1, 0],
        [1, 2],
      ],
      { prepare },
    );
    const [provider, hub, consumer] = world.nodes;
    await provider.register({ name: 'service' });
    await world.run(1000);
    expect(consumer.view()).toEqual([]);
    consumer.mesh.configure([hub.address]);
    await world.run(3000);
    expect(consumer.view()).toEqual(provider.truth());
  });
});

/** Links a peer that reads nothing to a node, and gives a way to send it frames. */
async function peerOf({ replica, world }, key = world.dice.hex(64)) {
  const link = replica.connect({ key, outbound: false, wake() {}, close() {} });
  const send = (frame) => replica.receive(link, Buffer.from(JSON.stringify(frame)));
  await send({ kind: 'hello', run: world.dice.hex(32), running: true, time: 0, credentials: 0 });
  const unread = () => {
    const frames = [];
    for (let frame = link.outbox.next(); frame; frame = link.outbox.next()) frames.push(JSON.parse(frame));
    return frames;
  };
  return { link, send, unread };
}

test('a stranger cannot tell which keys a node trusts or holds', async () => {
  const world = await wired(2, chain(2));
  const [node, other] = world.nodes;
  const { send, unread } = await peerOf(node);
  unread();
  const keys = [other.key, world.dice.hex(64)];
  await send({ kind: 'routes', routes: keys.map((key) => [key, 2]) });
  await send({ kind: 'have', have: keys.map((key) => [key, []]) });
  await send({ kind: 'digest', salt: 1, sums: keys.map((key) => [key, [1]]) });
  await world.run(1000);
  expect(unread().filter(({ kind }) => kind !== 'ping')).toEqual([]);
});

test.each([
  ['credentials', (key) => [{ kind: 'succession', from: key, to: 'b'.repeat(64), acceptance: FORGED }]],
  ['records', (key, advertisedAt) => [new Signer().descriptor('x', { providerPubkey: key, advertisedAt })]],
])(
  'forged %s end the link of a trusted peer, and tell a stranger nothing of the key they name',
  async (kind, about) => {
    const world = await wired(3, chain(2));
    const [node, other, trusted] = world.nodes;
    const frame = {
      kind,
      [kind]: about(other.key, node.registry.clock.now()).map((each) => ({ ...each, signature: FORGED })),
    };
    await expect((await peerOf(node)).send(frame)).resolves.toBeUndefined();
    await expect((await peerOf(node, trusted.key)).send(frame)).rejects.toThrow(/forged|bad-signature/);
  },
);

test('a link that never answers is closed', async () => {
  const world = await wired(1, []);
  const { link, send } = await peerOf(world.nodes[0]);
  for (let second = 0; second < 17; second++)
    await send({ kind: 'ping', time: 0, links: 0 }).then(() => world.run(1000));
  expect(link.state).toBe('closed');
});

describe('a member that sends one kind of frame without end', () => {
  let world;
  beforeAll(async () => {
    world = await wired(1, []);
    await world.nodes[0].registerMany(2000, { name: 'service' });
  });

  const many = (entry) => Array.from({ length: 1024 }, () => entry);
  test.each([
    ['digest', (key) => ({ salt: 1, sums: [[key, [1]]] }), 500],
    ['have', (key) => ({ have: many([key, []]) }), 100],
    ['routes', (key) => ({ routes: many([key, 2]) }), 100],
    ['follow', (key) => ({ follow: many([key, true]) }), 100],
    ['records', () => ({ records: [], padding: 'x'.repeat(400_000) }), 20],
    ['unknown', () => ({ padding: 'x'.repeat(400_000) }), 20],
    ['credentials', () => ({ credentials: [] }), 20_000],
    ['ask', () => ({}), 20_000],
    ['barrier', () => ({}), 20_000],
    ['ping', () => ({ time: 0, links: 0 }), 20_000],
  ])('has to wait, on a new link too, and nobody else does: %s', async (kind, fields, most) => {
    const [node] = world.nodes;
    const { budgets } = node.replica;
    const key = world.dice.hex(64);
    node.registry.trust.setEntries([{ publicKey: key, action: 'allow' }]);
    const { link, send } = await peerOf(node, key);
    const frame = { kind, ...fields(node.key) };
    for (let sent = 0; sent < most && budgets.delay(key) === 0; sent++) await send(frame);
    node.replica.disconnect(link);
    await peerOf(node, key);
    expect([budgets.delay(key) > 0, budgets.delay(world.dice.hex(64))]).toEqual([true, 0]);
  });

  test('strangers that do not read have a bounded amount waiting for them, all together', async () => {
    const [node] = world.nodes;
    const strangers = [];
    while (strangers.length < 40) {
      const stranger = await peerOf(node);
      for (let asked = 0; asked < 20; asked++)
        await stranger.send({ kind: 'digest', salt: 1, sums: [[node.key, [0]]] });
      strangers.push(stranger.link);
    }
    const reader = await peerOf(node);
    await world.run(200);
    const open = strangers.filter(({ state }) => state !== 'closed');
    expect(open.reduce((sum, { outbox }) => sum + outbox.weight, 0)).toBeLessThan(1_100_000);
    expect(reader.link.state).toBe('live');
  });
});
