import { createHash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as ed from '@noble/ed25519';
import { Process, ROOT } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';
import { LeylineNode, names, startNode, watching } from '../support/library.js';
import { canonical } from '../support/signer.js';
import { eventually } from '../support/wait.js';

ed.hashes.sha512 = (message) => new Uint8Array(createHash('sha512').update(message).digest());
const bytes = (text, encoding) => new Uint8Array(Buffer.from(text, encoding));

async function connected() {
  const provider = await startNode();
  const node = await startNode({ peers: provider.multiaddrs });
  await node.allowAgent(provider.publicKey);
  return { provider, node };
}

test('a registered service gets a random ID, is signed, and is held locally and by peers', async () => {
  const { provider: node, node: peer } = await connected();
  const service = {
    name: 'code-reviewer-42',
    tags: ['skill:code-review', 'lang:typescript', 'lang:rust'],
    description: 'Reviews pull requests for correctness and style',
    ttl: 300_000,
    metadata: { model: 'claude-sonnet', maxFileSize: '100000', responseTime: '< 30s' },
  };
  const descriptor = await node.registerService(service);

  expect(descriptor).toEqual({
    ...service,
    id: expect.stringMatching(/^[0-9a-f]{32}$/),
    providerPubkey: node.publicKey,
    providerPeerId: node.peerId,
    multiaddrs: node.multiaddrs,
    advertisedAt: expect.closeTo(Date.now(), -5),
    signature: expect.any(String),
  });
  expect(
    ed.verify(bytes(descriptor.signature, 'hex'), bytes(canonical(descriptor)), bytes(node.publicKey, 'hex'), {
      zip215: false,
    }),
  ).toBe(true);
  expect(node.getServiceRegistry().getAll()).toEqual([descriptor]);
  expect(peer.getServiceRegistry().getAll()).toEqual([descriptor]);
  expect((await node.registerService(service)).id).not.toBe(descriptor.id);
});

test('queries match any tag, part of a name, both, metadata, and a limit that has no default', async () => {
  const { provider, node } = await connected();
  await provider.registerService({
    name: 'Code-Reviewer-1',
    tags: ['skill:code'],
    metadata: { model: 'a', region: 'eu' },
  });
  await provider.registerService({ name: 'snake', tags: ['lang:python'], metadata: { model: 'a' } });
  await provider.registerService({ name: 'code-reviewer-2', tags: ['skill:code-review'] });

  expect(await names(node, { tags: ['skill:code', 'lang:python'] })).toEqual(['Code-Reviewer-1', 'snake']);
  expect(await names(node, { name: 'code-reviewer' })).toEqual(['Code-Reviewer-1', 'code-reviewer-2']);
  expect(await names(node, { name: 'code-reviewer', tags: ['skill:code', 'lang:python'] })).toEqual([
    'Code-Reviewer-1',
  ]);
  expect(await names(node, { metadata: { model: 'a', region: 'eu' } })).toEqual(['Code-Reviewer-1']);
  expect(await names(node, { tags: ['Skill:Code'] })).toEqual([]);

  await Promise.all(
    Array.from({ length: 120 }, (_, index) =>
      provider.registerService({ name: `extra-${index}`, tags: ['skill:code'] }),
    ),
  );
  await eventually(async () => expect(await node.discoverServices({ tags: ['skill:code'] })).toHaveLength(121));
  expect(await node.discoverServices({ tags: ['skill:code'], limit: 5 })).toHaveLength(5);
});

test("a provider's services reach the registry only once it is allowed, and leave when it is blocked", async () => {
  const provider = await startNode();
  const node = await startNode({ peers: provider.multiaddrs });
  await provider.registerService({ name: 'one' });
  expect(node.getServiceRegistry().getAll()).toEqual([]);
  await node.allowAgent(provider.peerId);
  expect(await names(node)).toEqual(['one']);
  await node.registerService({ name: 'two' });
  expect(await names(provider)).toEqual(['one']);
  await node.blockAgent(provider.publicKey);
  expect(await names(node)).toEqual(['two']);
  await expect(node.allowAgent(provider.publicKey)).rejects.toThrow(/blocked/);
});

test('the registry is read directly: all, by tag and by ID', async () => {
  const node = await startNode();
  const gpu = await node.registerService({ name: 'gpu', tags: ['compute:gpu'] });
  const cpu = await node.registerService({ name: 'cpu' });
  const registry = node.getServiceRegistry();
  expect(cpu.ttl).toBe(300_000);
  expect(registry.getAll()).toEqual([cpu, gpu]);
  expect(registry.getByTag('compute:gpu')).toEqual([gpu]);
  expect(registry.getById(gpu.id)).toEqual(gpu);
  expect(registry.getById('abc123...')).toBeUndefined();
  registry.getAll()[0].tags.push('changed');
  expect(registry.getById(cpu.id)).toEqual(cpu);
});

test('a service is renewed past its TTL without a word to watchers, until it is unregistered', async () => {
  const { provider, node } = await connected();
  const next = await watching(node);
  const first = await provider.registerService({ name: 'brief', ttl: '3s' });
  expect(await next()).toBe('added brief');
  await eventually(() => node.getServiceRegistry().getById(first.id).advertisedAt > first.advertisedAt);
  await provider.unregisterService(first.id);
  expect(await next()).toBe('removed brief unregistered');
});

test('stopping withdraws at once, and a node can start again', async () => {
  const { provider, node } = await connected();
  await provider.registerService({ name: 'one' });
  await provider.stop();
  expect(await names(node)).toEqual([]);
  await expect(provider.discoverServices()).rejects.toMatchObject({ code: 'no-node' });
  await provider.start();
  expect(await names(provider)).toEqual([]);
});

test('bad input is rejected with the name of the field', async () => {
  const node = await startNode();
  expect(() => new LeylineNode({ peer: [] })).toThrow('did you mean "peers"');
  await expect(node.registerService({ name: 'x', ttl: 5 })).rejects.toThrow('ttl must be at least 1s');
  await expect(node.discoverServices({ tag: ['x'] })).rejects.toThrow('did you mean "tags"');
  await expect(node.allowAgent(`01${'00'.repeat(31)}`)).rejects.toThrow('not a usable Ed25519 key');
});

test('with a home, the identity and the trust list last', async () => {
  const [provider, home] = [await startNode(), temporaryDirectory()];
  await provider.registerService({ name: 'one' });
  const first = await startNode({ home, peers: provider.multiaddrs });
  await first.allowAgent(provider.publicKey);
  await expect(startNode({ home })).rejects.toMatchObject({ code: 'conflict' });
  await first.stop();
  const second = await startNode({ home });
  expect(second.publicKey).toBe(first.publicKey);
  await eventually(async () => expect(await names(second)).toEqual(['one']));
});

test('without a home it touches no disk, prints nothing, and lets the process exit', async () => {
  const cwd = temporaryDirectory();
  const script = `
    import { LeylineNode } from ${JSON.stringify(join(ROOT, 'dist/index.js'))};
    const options = { listen: ['127.0.0.1:0'], mdns: false };
    const a = new LeylineNode(options);
    await a.start();
    const b = new LeylineNode({ ...options, peers: [...a.multiaddrs, '127.0.0.1:1'] });
    await b.start();
    await a.registerService({ name: 'x', check: { cmd: 'true' } });
    await Promise.all([a.stop(), b.stop()]);`;
  const run = new Process([process.execPath, '--input-type=module', '-e', script], {
    cwd,
    env: { HOME: cwd, XDG_CONFIG_HOME: cwd },
  });
  expect(await run.done).toEqual({ code: 0, stdout: '', stderr: '' });
  expect(readdirSync(cwd)).toEqual([]);
});
