import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { freePort, listening, pair, serve } from '../support/cli.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';

test('pending, allow, scope, expiry, block and remove each apply at once, and each absence is explained', async () => {
  const provider = await serve();
  const node = await serve('--peer', provider.address);
  for (const [name, tags] of Object.entries({ inside: 'ci:a,ci:b', partly: 'ci:a,prod' }))
    await provider.register(name, '--tag', tags);
  await provider.register('untagged');
  expect(await node.json(['trust', 'pending'])).toMatchObject([
    { publicKey: provider.key, peerId: provider.status.peerId, command: `leyline trust allow ${provider.key}` },
  ]);
  expect(await node.hidden('--name', 'inside')).toEqual(['untrusted inside']);

  await node.allow(provider, '--tag', 'ci:*');
  expect([await node.names(), await node.hidden(), await node.json(['trust', 'pending'])]).toEqual([
    ['inside'],
    ['out-of-scope partly', 'out-of-scope untagged'],
    [],
  ]);
  expect(await node.allow(provider, '--label', 'büro')).toEqual([
    { publicKey: provider.key, action: 'allow', label: 'büro', tags: ['ci:*'] },
  ]);

  await node.json(['trust', 'block', 'bu\u0308ro']);
  expect([await node.names(), await node.hidden('--name', 'inside')]).toEqual([[], ['blocked inside']]);
  expect(await node.fails(['trust', 'allow', provider.key])).toMatchObject({
    exit: 1,
    message: expect.stringContaining('is blocked'),
  });
  await node.json(['trust', 'remove', provider.status.peerId]);
  expect(await node.fails(['trust', 'remove', provider.key])).toMatchObject({ exit: 1 });

  const watcher = await node.watch('--name', 'untagged');
  await node.allow(provider, '--expires', '1500ms');
  expect((await watcher.sees('removed', 'untagged')).reason).toBe('trust-expired');
  expect(await node.hidden('--name', 'inside')).toEqual(['trust-expired inside']);
  await node.allow(provider);
  expect(await node.names()).toHaveLength(3);
});

test('a running node picks up edits to trust.json, and keeps the last good list on a bad one', async () => {
  const provider = await serve();
  const node = await serve('--peer', provider.address);
  await provider.register('api');
  const path = join(node.path, 'trust.json');
  writeFileSync(path, `\uFEFF[\r\n\r\n  {"publicKey": "${provider.key.toUpperCase()}", "action": "Allow"}\r\n]\r\n`);
  expect(await node.names('--wait', '20s')).toEqual(['api']);

  const bad = `[{"publicKey": "${provider.key}", "action": "allow", "tgas": ["x"]}]`;
  writeFileSync(path, bad);
  await eventually(async () =>
    expect((await node.json(['status'])).warnings).toMatchObject([
      { detail: expect.stringContaining('did you mean "tags"') },
    ]),
  );
  expect(await node.names()).toEqual(['api']);
  expect(await node.fails(['trust', 'allow', new Signer().key])).toMatchObject({ code: 'damaged-file' });
  expect(readFileSync(path, 'utf8')).toBe(bad);
});

test('doctor tells refused, timed out and wrong key apart, and checks modes and trust both ways', async () => {
  const { provider, consumer } = await pair();
  await consumer.stop();
  const mute = await listening(createServer());
  const peers = [
    provider.address,
    `127.0.0.1:${await freePort()}`,
    `127.0.0.1:${mute}`,
    (await serve()).address.replace(/\w+$/, new Signer().peerId),
  ];
  writeFileSync(join(consumer.path, 'config.json'), JSON.stringify({ peers, listen: provider.listen }));
  chmodSync(join(consumer.path, 'identity.json'), 0o644);
  const { code, stdout } = await consumer.run(['doctor', '--json']);
  const failed = JSON.parse(stdout).filter(({ ok }) => !ok);
  expect(code).toBe(1);
  expect(failed.map(({ check, detail }) => `${check}: ${detail}`).sort()).toEqual(
    [
      /^identity mode: .* 644/,
      /^peer trusts us: .*does not trust/,
      /^peer: .*/,
      /^peer: .*/,
      /^peer: .*/,
      /^port: .*in use/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  for (const cause of ['refused', 'timed out', 'wrong key'])
    expect(failed.filter(({ detail }) => detail.includes(cause))).toHaveLength(1);
  expect((await provider.run(['doctor'])).code).toBe(0);
});
