import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { CALL_LIMITS } from '../../src/tunnel/limits.js';
import { backend, echoes, failureOf, isRunning } from '../support/calls.js';
import { BUILD, Process, freePort } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';
import { startNode } from '../support/library.js';
import { eventually } from '../support/wait.js';

/** A node that trusts the provider and is trusted by it. */
async function neighbour(provider, options = { peers: provider.multiaddrs }) {
  const node = await startNode(options);
  await provider.allowAgent(node.publicKey);
  await node.allowAgent(provider.publicKey);
  return node;
}

async function exposing(expose) {
  const provider = await startNode();
  const caller = await neighbour(provider);
  const descriptor = await provider.registerService({ name: 'api', expose, allow: caller.publicKey });
  return { provider, caller, descriptor };
}

test('a connection carries bytes both ways, and each side may end while the other goes on', async () => {
  const answersLast = await backend((socket) => socket.pipe(socket));
  const { provider, caller } = await exposing(answersLast.address);
  const sent = randomBytes(3_000_000);
  expect((await buffer((await caller.connect('API')).end(sent))).equals(sent)).toBe(true);

  const endsFirst = await backend((socket) => socket.end('go on'));
  await provider.registerService({ name: 'sink', expose: endsFirst.address, allow: 'fleet' });
  const sink = await caller.connect('sink');
  await once(sink.resume(), 'end');
  sink.end(sent);
  expect((await buffer(endsFirst.sockets[0])).equals(sent)).toBe(true);
});

test('a descriptor says that a service is exposed, and nothing of where or to whom', async () => {
  const { provider, caller, descriptor } = await exposing('10.9.8.7:5432');
  await provider.registerService({ name: 'tool', expose: { cmd: 'secret-program' }, allow: caller.publicKey });
  await provider.registerService({ name: 'posing', metadata: { exposed: true } });
  const found = await caller.discoverServices({ exposed: true });
  expect(found).toMatchObject([descriptor, { name: 'tool', exposed: true }]);
  expect(JSON.stringify(found)).not.toMatch(new RegExp(`10\\.9\\.8\\.7|secret-program|${caller.publicKey}`));
  await expect(caller.connect('posing')).rejects.toMatchObject({ code: 'refused', message: '"posing" is not exposed' });
  await expect(caller.connect('too')).rejects.toMatchObject({ code: 'not-met' });
});

test('a caller that is not allowed, and a stranger, reach no address and start no command', async () => {
  const [{ address, sockets }, mark] = [await backend(), join(temporaryDirectory(), 'started')];
  const { provider, caller } = await exposing(address);
  await provider.registerService({ name: 'tool', expose: { cmd: `touch ${mark}` }, allow: caller.publicKey });
  const [trusted, stranger] = [await neighbour(provider), await startNode({ peers: provider.multiaddrs })];
  await stranger.allowAgent(provider.publicKey);
  await provider.registerService({ name: 'for-all', expose: address, allow: ['fleet', stranger.publicKey] });

  const refusal = { code: 'refused', message: expect.stringContaining('not allowed') };
  for (const name of ['api', 'tool']) await expect(trusted.connect(name)).rejects.toMatchObject(refusal);
  for (const name of ['api', 'tool', 'for-all']) await expect(stranger.connect(name)).rejects.toMatchObject(refusal);
  expect([sockets.length, existsSync(mark)]).toEqual([0, false]);
  await echoes(await caller.connect('api'));
  await text(await caller.connect('tool'));
  expect([sockets.length, existsSync(mark)]).toEqual([1, true]);
});

test('a connection goes on to the next instance, and a refusal does not give away the address', async () => {
  const dead = `127.0.0.1:${await freePort()}`;
  const { provider, caller } = await exposing(dead);
  const refusal = await caller.connect('api').catch((error) => error);
  expect(refusal.message).toContain('the backend is down');
  expect(refusal.message + refusal.hint).not.toContain(dead);

  const { address } = await backend();
  await provider.registerService({ name: 'api', expose: address, allow: provider.publicKey });
  for (let count = 0; count < 5; count++) await provider.registerService({ name: 'api', expose: dead, allow: 'fleet' });
  await provider.registerService({ name: 'api', expose: address, allow: 'fleet' });
  for (let count = 0; count < 10; count++) await echoes(await caller.connect('api'));
});

test('a provider that nobody can dial is called along its own connection, and can call itself', async () => {
  const caller = await startNode();
  const provider = await neighbour(caller, { peers: caller.multiaddrs, listen: [] });
  await provider.registerService({ name: 'api', expose: (await backend()).address, allow: 'fleet' });
  for (const node of [caller, provider]) await echoes(await node.connect('api'));
});

test('a backend that resets is an error at the caller, even with its last bytes, and so is a caller that goes away', async () => {
  const { address, sockets } = await backend((socket) =>
    socket.once('data', () => socket.write('half', () => socket.resetAndDestroy())),
  );
  const { caller } = await exposing(address);
  await expect(text((await caller.connect('api')).end('get'))).rejects.toThrow('reset at the other end');

  const abandoned = await caller.connect('api');
  await eventually(() => sockets.length === 2);
  abandoned.destroy();
  expect(await failureOf(sockets[1])).toMatchObject({ code: 'ECONNRESET' });
});

test.each([
  ['the provider blocks the caller', ({ provider, caller }) => provider.blockAgent(caller.publicKey), 'not allowed'],
  [
    "the caller's trust expires",
    ({ provider, caller }) => provider.allowAgent(caller.publicKey, { expires: '1s' }),
    'not allowed',
  ],
  [
    'the caller blocks the provider',
    ({ provider, caller }) => caller.blockAgent(provider.publicKey),
    'no longer trusted',
  ],
  ['the provider stops', ({ provider }) => provider.stop(), 'stopping'],
])('an open connection is cut at both ends when %s', async (_, change, reason) => {
  const { address, sockets } = await backend();
  const nodes = await exposing(address);
  const failures = [failureOf(await echoes(await nodes.caller.connect('api'))), failureOf(sockets[0])];
  await change(nodes);
  expect(await Promise.all(failures)).toMatchObject([
    { message: expect.stringContaining(reason) },
    { code: 'ECONNRESET' },
  ]);
});

test("what a program's listener throws is its own uncaught error, and cuts no connection", async () => {
  const script = `
    const { LeylineNode } = require(${JSON.stringify(join(BUILD, 'dist/index.cjs'))});
    process.on('uncaughtException', ({ message }) => console.log(message));
    const node = new LeylineNode({ listen: [], mdns: false });
    node.start().then(async () => {
      await node.registerService({ name: 'cat', expose: { cmd: 'cat' }, allow: 'fleet' });
      const call = await node.connect('cat');
      call.on('data', () => { throw new Error('mine'); }).on('end', () => node.stop().then(() => console.log('ended')));
      call.end('x');
    });`;
  expect(await new Process([process.execPath, '-e', script]).done).toMatchObject({ code: 0, stdout: 'mine\nended\n' });
});

test("a command gets the caller's key and its input, and a failure comes after its output", async () => {
  const { caller } = await exposing({
    cmd: 'read -r code; head -c 300000 /dev/zero; printf %s "$LEYLINE_CALLER"; exit $code',
  });
  const output = '\0'.repeat(300_000) + caller.publicKey;
  const leftOpen = await caller.connect('api');
  leftOpen.write('0\n');
  expect(await text(leftOpen)).toBe(output);

  let received = '';
  const failing = (await caller.connect('api')).end('3\n').on('data', (chunk) => (received += chunk));
  expect((await failureOf(failing)).message).toContain('command failed');
  expect(received).toBe(output);
});

test('no process outlives its connection, though it ignores signals or was left in the background', async () => {
  const cut = join(temporaryDirectory(), 'cut');
  const { provider, caller } = await exposing({ cmd: `trap '' TERM; sleep 600 & echo $$ $!; cat; touch ${cut}; wait` });
  await provider.registerService({ name: 'leaves', expose: { cmd: 'sleep 600 & echo $!' }, allow: 'fleet' });
  const stubborn = await caller.connect('api');
  const pids = String((await once(stubborn, 'data'))[0])
    .trim()
    .split(' ');
  expect(pids.map(isRunning)).toEqual([true, true]);
  stubborn.destroy();
  pids.push((await text(await caller.connect('leaves'))).trim());
  await eventually(() => !pids.some(isRunning));
  expect(existsSync(cut)).toBe(false);
});

test('what a command started has time to clean up, though its shell ends at once', async () => {
  const cleaned = join(temporaryDirectory(), 'cleaned');
  const server = `trap "sleep 0.1; touch ${cleaned}; exit" TERM; echo ready; sleep 600 & wait`;
  const { caller } = await exposing({ cmd: `sh -c '${server}' | cat` });
  const connection = await caller.connect('api');
  await once(connection, 'data');
  connection.destroy();
  await eventually(() => existsSync(cleaned), 5000);
});

test('one caller at its limit of commands is refused, until one ends, and another caller is not', async () => {
  const provider = await startNode();
  const [greedy, other] = [await neighbour(provider), await neighbour(provider)];
  await provider.registerService({ name: 'cat', expose: { cmd: 'exec cat' }, allow: 'fleet' });
  const open = await Promise.all(Array.from({ length: CALL_LIMITS.callerCommands }, () => greedy.connect('cat')));
  await expect(greedy.connect('cat')).rejects.toThrow('at its limit');
  await echoes(await other.connect('cat'));
  await text(open[0].end());
  await echoes(await eventually(() => greedy.connect('cat')));
});

test.each([
  [{ expose: 'localhost:80' }, 'allow is needed'],
  [{ expose: 'localhost:80', allow: [] }, 'allow is needed'],
  [{ allow: 'fleet' }, 'only to a service that is exposed'],
  [{ expose: 'http://localhost', allow: 'fleet' }, 'is not HOST:PORT'],
  [{ expose: { tcp: 'localhost:80', cmd: 'cat' }, allow: 'fleet' }, 'exactly one'],
  [{ expose: { cmd: 'cat', proxyProtocol: true }, allow: 'fleet' }, 'only with an address'],
  [{ expose: 'localhost:80', allow: 'nobody' }, '"nobody" is not'],
])('%j is refused', async (fields, message) => {
  await expect((await startNode()).registerService({ name: 'api', ...fields })).rejects.toThrow(message);
});
