// `connect` under load and through failures, on loopback.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { backend, echoes, failureOf, forwarded } from '../support/calls.js';
import { fleet, sees } from '../support/fleet.js';
import { eventually } from '../support/wait.js';

const MiB = 2 ** 20;
const report = (text) => process.stderr.write(`${text}\n`);
const residentMiB = (pid) => Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

async function exposing(onConnection) {
  const [issuer, provider, caller] = await fleet('provider', 'caller');
  const { address, sockets } = await backend(onConnection);
  await provider.register('echo', '--expose', address, '--allow', 'fleet');
  return { issuer, provider, caller, sockets, forwarder: await forwarded(caller, 'echo', '--wait', '10s') };
}

/** Blocks that all differ, so that one that is lost, repeated or moved changes the hash. */
function* blocks(count, hash) {
  const base = randomBytes(MiB);
  for (let index = 0; index < count; index++) {
    const block = Buffer.concat([base.subarray(index + 1), base.subarray(0, index + 1)]);
    hash.update(block);
    yield block;
  }
}

test('a gigabyte each way and 1,000 connections at once arrive intact, and no service is removed', async () => {
  const { issuer, provider, caller, sockets, forwarder } = await exposing();
  await sees(caller, ['caller', 'echo', 'issuer', 'provider']);
  const watchers = await Promise.all([issuer, provider, caller].map((node) => node.watch()));

  const [sent, received] = [createHash('sha256'), createHash('sha256')];
  const bulk = Readable.from(blocks(1024, sent)).pipe(forwarder.dial());
  bulk.on('data', (chunk) => received.update(chunk));
  const bulkEnded = once(bulk, 'end');
  const crowd = await Promise.all(Array.from({ length: 1000 }, () => echoes(forwarder.dial())));
  expect(sockets.filter(({ destroyed }) => !destroyed).length).toBeGreaterThanOrEqual(1000);
  const intact = crowd.map(async (socket) => {
    const bytes = randomBytes(100_000);
    return (await buffer(socket.end(bytes))).equals(bytes);
  });
  expect(await Promise.all(intact)).not.toContain(false);
  await bulkEnded;
  expect([bulk.bytesRead, received.digest('hex')]).toEqual([1024 * MiB, sent.digest('hex')]);

  expect(watchers.flatMap(({ lines }) => lines).filter(({ type }) => type === 'removed')).toEqual([]);
  await eventually(async () => (await provider.http('/metrics')).text().includes('\nleyline_connections 0\n'));
}, 180_000);

test('readers that stall, at both ends, hold back their writers and grow neither node', async () => {
  const chunk = Buffer.alloc(MiB);
  const flood = (socket) => Readable.from(Array(1024).fill(chunk)).pipe(socket);
  const { provider, caller, sockets, forwarder } = await exposing(flood);
  const pids = [provider.status.pid, caller.status.pid, forwarder.child.pid];
  const client = flood(forwarder.dial());
  const taken = () => client.bytesWritten + (sockets[0]?.bytesWritten ?? NaN);
  let before;
  await eventually(() => before === (before = taken()), 20_000, 1000);
  expect(taken()).toBeLessThan(128 * MiB);

  // Two rounds of pings, and of giving up spare credit.
  const [atFirst, until] = [pids.map(residentMiB), performance.now() + 12_000];
  await eventually(async () => (await caller.http('/metrics')) && performance.now() > until, 20_000, 1000);
  const growth = pids.map((pid, index) => Math.round(residentMiB(pid) - atFirst[index]));
  report(
    `stalled with ${Math.round(taken() / MiB)} MiB on the way; provider, caller and forwarder then grew by ${growth} MiB`,
  );
  expect(taken()).toBeLessThan(128 * MiB);
  expect(Math.max(...growth)).toBeLessThan(20);
  client.resume();
  await eventually(() => client.bytesRead > 150 * MiB);
});

test('a revocation cuts open connections within a second', async () => {
  const { issuer, provider, caller, sockets, forwarder } = await exposing();
  const socket = await echoes(forwarder.dial());
  const cut = Promise.all([failureOf(socket), failureOf(sockets[0])]).then(() => performance.now());
  await issuer.json(['trust', 'revoke', caller.key]);
  const revoked = performance.now();
  expect((await cut) - revoked).toBeLessThan(1000);
  await failureOf(forwarder.dial());
  expect(sockets).toHaveLength(1);
  expect(provider.node.stderr).toContain('member revoked');
});

test('a caller that loses its role has its connections cut', async () => {
  const { issuer, provider, caller, forwarder } = await exposing();
  await issuer.json(['trust', 'assign', caller.key, '--role', 'app']);
  await provider.register('echo', '--expose', (await backend()).address, '--allow', 'role:app');
  const failure = failureOf(await echoes(forwarder.dial()));
  await issuer.json(['trust', 'assign', caller.key, '--role', 'other']);
  expect(await failure).toMatchObject({ code: 'ECONNRESET' });
});

test.each([
  ['node is killed', ({ node }) => node.kill()],
  ['node is frozen', ({ node }) => node.child.kill('SIGSTOP')],
  ['backend is killed', (_, { server }) => server.close()],
])("no new connection fails when one of two instances' %s", async (_, kill) => {
  const [caller, ...providers] = await fleet('one', 'two');
  const backends = await Promise.all(providers.map(() => backend()));
  for (const [index, provider] of providers.entries())
    await provider.register('echo', '--expose', backends[index].address, '--allow', 'fleet');
  const { dial } = await forwarded(caller, 'echo');
  const connectMany = () =>
    Promise.all(Array.from({ length: 40 }, async () => once((await echoes(dial())).end().resume(), 'close')));
  await connectMany();
  expect(backends.map(({ sockets }) => sockets.length)).not.toContain(0);
  await kill(providers[0], backends[0]);
  for (let round = 0; round < 5; round++) await connectMany();
});
