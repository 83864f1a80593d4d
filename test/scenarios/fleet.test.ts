import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { Home, freePort, serve } from '../support/cli.js';
import { fleet, sees } from '../support/fleet.js';

/** A second home with the same key and state, as a thief would make. */
function copyOf(home) {
  const copy = new Home();
  for (const name of ['identity.json', 'state/journal'])
    cpSync(join(home.path, name), join(copy.path, name), { recursive: true });
  return copy;
}

test('five nodes form a fleet with one join each; a revoked member leaves all, even one that was stopped', async () => {
  const nodes = await fleet('a', 'b', 'c', 'd');
  const [issuer, a, b, c, d] = nodes;
  for (const node of nodes) await sees(node, ['a', 'b', 'c', 'd', 'issuer']);
  expect(await a.fails(['trust', 'revoke', 'b'])).toMatchObject({ exit: 1 });

  await c.stop();
  await issuer.json(['trust', 'revoke', 'd']);
  for (const node of [issuer, a, b]) expect(await node.names()).toEqual(['a', 'b', 'issuer']);
  expect(await a.hidden('--name', 'd')).toContain('revoked d');
  expect((await a.json(['trust', 'members'])).slice(1).map(({ name, state }) => `${name} ${state}`)).toEqual([
    'a active',
    'b active',
    'c active',
    'd revoked',
  ]);
  expect(await d.fails(['join', (await issuer.json(['invite'])).token])).toMatchObject({
    message: expect.stringContaining('revoked'),
  });
  expect((await d.json(['status'])).warnings).toMatchObject([{ detail: expect.stringContaining('was revoked') }]);

  // With the issuer down, the members still find each other, and pass the revocation on.
  await issuer.stop();
  await c.serve();
  await sees(c, ['a', 'b', 'c']);
  await Promise.all([a.stop(), b.stop()]);
  await c.node.kill();
  await c.serve('--peer', d.address);
  expect(await c.names()).toEqual(['c']);
});

test('three joins racing on a one-use token admit exactly one, and the token reaches no log or error', async () => {
  const issuer = await serve('--share', 'none');
  const { token } = await issuer.json(['invite']);
  const homes = [new Home(), new Home(), new Home()];
  const results = await Promise.all(homes.map((home) => home.run(['join', token, '--debug'])));
  expect(results.map(({ code }) => code).sort()).toEqual([0, 1, 1]);

  await issuer.node.kill();
  const log = issuer.node.stderr;
  await issuer.serve();
  const [winner, loser] = [0, 1].map((code) => homes[results.findIndex((result) => result.code === code)]);
  expect(await loser.fails(['join', token])).toMatchObject({ message: expect.stringContaining('used up') });
  await winner.json(['join', token]);
  expect(await issuer.json(['trust', 'members'])).toHaveLength(2);
  await issuer.register('api');
  expect(await winner.names()).toEqual(['api']);

  const { secret } = JSON.parse(Buffer.from(token.split('.')[1], 'base64url'));
  const misplaced = await Promise.all([
    loser.run([token]),
    loser.run(['join', token.slice(0, -9)]),
    loser.run(['trust', 'cancel', token]),
    loser.run(['trust', 'allow', token]),
  ]);
  const everything = [log, issuer.node.stderr, ...[...results, ...misplaced].map(({ stderr }) => stderr)].join();
  for (const part of [secret, token.slice(20, 60), token.slice(100, 140)]) expect(everything).not.toContain(part);
});

test('a token expires, can be cancelled, and is shown to no key but its issuer', async () => {
  const [issuer, joiner] = [await serve(), new Home()];
  const expired = await issuer.json(['invite', '--expires', '1ms']);
  const cancelled = await issuer.json(['invite', '--uses', '3']);
  const open = await issuer.json(['invite']);
  expect((await issuer.json(['trust', 'invites'])).map(({ id, usesLeft }) => [id, usesLeft])).toEqual([
    [cancelled.id, 3],
    [open.id, 1],
  ]);
  await issuer.json(['trust', 'cancel', cancelled.id]);
  expect((await joiner.fails(['join', expired.token])).message).toContain('expired');
  expect((await joiner.fails(['join', cancelled.token])).message).toContain('cancelled');

  await issuer.stop();
  const impostor = await serve('--listen', issuer.listen);
  expect(await joiner.fails(['join', open.token])).toMatchObject({
    exit: 4,
    message: expect.stringContaining('wrong key'),
  });
  expect(impostor.node.stderr).not.toContain('join');
  expect(await joiner.json(['trust', 'list'])).toEqual([]);
});

test("a member cannot certify others; an issuer's scope bounds its members'; a block beats a certificate", async () => {
  const [issuer, member] = await fleet('member');
  const [outsider, job, observer] = await Promise.all([
    serve('--peer', issuer.address),
    serve(),
    serve('--peer', issuer.address),
  ]);
  await outsider.register('outsider');
  await outsider.join(member, '--new-fleet');
  for (const tag of ['ci:unit', 'ci:e2e', 'prod']) await job.register(tag, '--tag', tag);
  await job.join(issuer, '--tag', 'ci:*', '--valid', '1h');
  await sees(issuer, ['ci:e2e', 'ci:unit', 'issuer', 'member']);
  await sees(member, ['ci:e2e', 'ci:unit', 'issuer', 'member', 'outsider']);
  expect((await job.json(['status'])).warnings).toMatchObject([
    { check: 'membership', detail: expect.stringContaining('ends in') },
    { check: 'scope', detail: expect.stringContaining('"prod"') },
  ]);

  await Promise.all([issuer.allow(observer), member.allow(observer)]);
  await observer.allow(issuer, '--issuer', '--tag', '*:unit,prod');
  await sees(observer, ['ci:unit']);
  await observer.json(['trust', 'block', job.key]);
  expect(await observer.names()).toEqual([]);
  await observer.allow(member, '--issuer');
  await sees(observer, ['member', 'outsider']);
});

test('after a rotation peers carry over label and scope, refuse the old key, and follow a pinned address', async () => {
  const provider = await serve();
  // It cannot be dialled, so it must itself find out that its configured peer has a new key.
  const consumer = await serve('--peer', provider.address, '--announce', `127.0.0.1:${await freePort()}`);
  await consumer.allow(provider, '--label', 'web', '--tag', 'ok');
  const { id } = await provider.register('api', '--tag', 'ok');
  await provider.register('out-of-scope');
  const thief = copyOf(provider);

  const { publicKey } = await provider.json(['keys', 'rotate']);
  expect(await consumer.json(['discover', '--wait', '20s', '--provider', publicKey])).toMatchObject([{ id }]);
  expect(await consumer.json(['trust', 'list'])).toEqual([
    { publicKey, action: 'allow', label: 'web', tags: ['ok'], rotatedFrom: provider.key },
  ]);
  expect(await thief.fails(['register', '--name', 'stolen', '--tag', 'ok', '--peer', consumer.listen])).toMatchObject({
    exit: 1,
  });

  await thief.json(['keys', 'rotate']);
  await thief.serve('--peer', consumer.listen);
  await sees(consumer, []);
  expect((await consumer.json(['status'])).warnings).toMatchObject([
    { check: 'key conflict', detail: expect.stringContaining(thief.key) },
  ]);
  await consumer.allow({ key: publicKey });
  expect(await consumer.json(['discover', '--wait', '20s'])).toMatchObject([{ providerPubkey: publicKey }]);

  await consumer.json(['trust', 'block', thief.key]);
  expect(await consumer.names()).toEqual(['api']);
  await consumer.json(['trust', 'block', provider.key]);
  expect(await consumer.names()).toEqual([]);
});

test('members and issuers can rotate, and a revoked member cannot rotate its way back', async () => {
  const [issuer, a, away, gone] = await fleet('a', 'away', 'gone');
  await sees(away, ['a', 'away', 'gone', 'issuer']);
  await away.stop();
  await issuer.json(['trust', 'revoke', 'gone']);
  const oldIssuer = copyOf(issuer);
  await Promise.all([gone, a].map((node) => node.json(['keys', 'rotate'])));
  await issuer.json(['keys', 'rotate']);
  await sees(issuer, ['a', 'issuer']);
  await issuer.stop();
  await away.serve();
  await sees(away, ['a', 'away']);
  await sees(a, ['a', 'away']);

  await oldIssuer.serve();
  const planted = await serve('--peer', a.listen, '--share', 'own');
  await planted.register('planted');
  await planted.join(oldIssuer).catch(() => undefined);
  expect(await a.hidden('--name', 'planted')).toContain('untrusted planted');
});
