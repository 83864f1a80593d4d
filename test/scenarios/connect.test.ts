import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { backend, echoes, failureOf, forwarded, isRunning } from '../support/calls.js';
import { ROOT, file, listening, pair, serve } from '../support/cli.js';
import { eventually } from '../support/wait.js';

async function callers() {
  const { provider, consumer: caller } = await pair();
  await provider.allow(caller, '--label', 'ops');
  return { provider, caller };
}

test('connect joins stdio to a service, with a node and with none, and its exit code says what happened', async () => {
  const { provider, caller } = await callers();
  const services = [
    { name: 'upper', expose: { cmd: 'tr a-z A-Z' }, allow: 'ops' },
    { name: 'fails', expose: { cmd: 'echo so far; echo broke >&2; exit 7' }, allow: 'ops' },
    { name: 'private', expose: { cmd: 'true' }, allow: provider.key },
    { name: 'plain' },
  ];
  await provider.json(['register', '--file', file('services.json', services)]);
  expect((await caller.run(['discover'])).stdout).toMatch(/CONNECT\n[^]*plain .* -\nprivate .* yes\n/);
  expect((await provider.run(['discover', '--local'])).stdout).toContain('exposes "tr a-z A-Z" to ops');
  expect(await caller.run(['connect', 'upper'], { input: 'hello' })).toEqual({ code: 0, stdout: 'HELLO', stderr: '' });
  expect(await caller.run(['connect', 'fails'], { keepInput: true })).toMatchObject({ code: 1, stdout: 'so far\n' });
  expect(await caller.fails(['connect', 'private'])).toMatchObject({
    exit: 1,
    hint: expect.stringContaining(caller.key),
  });
  expect(await caller.fails(['connect', 'plain'])).toMatchObject({ exit: 1, message: '"plain" is not exposed' });
  expect(await caller.fails(['connect', 'upper', '--tag', 'other'])).toMatchObject({ exit: 3 });
  expect(await provider.fails(['register', '--name', 'open', '--expose', '80'])).toMatchObject({ exit: 2 });
  const misspelt = await provider.fails(['register', '--name', 'x', '--expose', 'here', '--allow', 'fleet']);
  expect(misspelt.message).toBe('--expose "here" is not HOST:PORT');

  await caller.stop();
  expect(await caller.run(['connect', 'upper'], { input: 'alone' })).toEqual({ code: 0, stdout: 'ALONE', stderr: '' });
  expect(provider.node.stderr).toMatch(new RegExp(`"called","service":"upper","caller":"${caller.key}","label":"ops"`));
  expect(provider.node.stderr).toContain('exit 7: broke');
  const metrics = (await provider.http('/metrics')).text();
  expect(metrics).toContain('leyline_connections_total{outcome="accepted"} 3');
  expect(metrics).toContain('leyline_connections_total{outcome="not-allowed"} 1');
});

test("stdout ends with the service's side, while stdin goes on", async () => {
  const { provider, caller } = await callers();
  const { address, sockets } = await backend((socket) => socket.end('go on'));
  await provider.register('sink', '--expose', address, '--allow', 'fleet');
  const { child, done } = caller.start(['connect', 'sink'], { keepInput: true });
  await once(child.stdout, 'end');
  child.stdin.end('late');
  expect(await text(sockets[0])).toBe('late');
  expect(await done).toMatchObject({ code: 0, stdout: 'go on' });
});

test('a command is given a port that leads to the service, and its exit code is passed on', async () => {
  const { provider, caller } = await callers();
  const port = await listening(createServer((request, response) => response.end(request.url)));
  await provider.register('web', '--expose', String(port), '--allow', 'ops', '--url', 'http://web.internal/v2');
  const script = `const { LEYLINE_URL, LEYLINE_HOST, LEYLINE_PORT } = process.env;
    fetch(LEYLINE_URL + '/health').then((response) => response.text()).then((path) => {
      console.log(path, LEYLINE_URL.includes(LEYLINE_HOST + ':' + LEYLINE_PORT));
      process.exit(9);
    })`;
  const run = await caller.run(['connect', 'web', '--', process.execPath, '-e', script]);
  expect(run).toEqual({ code: 9, stdout: '/v2/health true\n', stderr: '' });
});

test('a forwarded port outlasts restarts of either node, and a crash resets what was open', async () => {
  const { provider, caller } = await callers();
  await provider.register('echo', '--expose', (await backend()).address, '--allow', 'ops');
  const { dial } = await forwarded(caller, 'echo');
  for (const node of [provider, caller]) {
    const failure = failureOf(await echoes(dial()));
    await node.node.kill();
    expect(await failure).toMatchObject({ code: 'ECONNRESET' });
    await Promise.all([echoes(dial()), node.serve()]);
  }
  await echoes(dial());
});

test('a forwarded port outlasts a key rotation at either end', async () => {
  const { provider, caller } = await callers();
  await provider.register('echo', '--expose', (await backend()).address, '--allow', 'ops');
  const { dial } = await forwarded(caller, 'echo');
  for (const node of [provider, caller]) {
    const failure = failureOf(await echoes(dial()));
    const rotation = node.json(['keys', 'rotate']);
    expect(await failure).toMatchObject({ code: 'ECONNRESET' });
    await Promise.all([echoes(dial()), rotation]);
  }
});

test('a drain lets open connections finish, and a change of --allow or an unregister cuts them', async () => {
  const { provider, caller } = await callers();
  const { address } = await backend();
  const allow = (who) => provider.register('echo', '--expose', address, '--allow', who);
  await allow('ops');
  const { dial } = await forwarded(caller, 'echo');
  const open = await echoes(dial());
  await provider.json(['drain', 'echo']);
  expect(await caller.fails(['connect', 'echo'])).toMatchObject({ exit: 3 });
  await allow('fleet');
  await echoes(open);
  expect((await Promise.all([failureOf(open), allow(provider.key)]))[0]).toMatchObject({ code: 'ECONNRESET' });

  await allow('ops');
  await provider.json(['undrain', 'echo']);
  const [failure] = await Promise.all([failureOf(await echoes(dial())), provider.json(['unregister', 'echo'])]);
  expect(failure).toMatchObject({ code: 'ECONNRESET' });
});

test("a wrapped service's callers stay the same keys through a restart, though a name has passed to another", async () => {
  const { provider, caller } = await callers();
  const other = await serve('--peer', provider.address);
  await other.allow(provider);
  const exposure = ['--name', 'tool', '--expose-cmd', 'echo in', '--allow', 'ops'];
  provider.start(['register', ...exposure, '--', 'cat'], { keepInput: true });
  await caller.names('--wait', '20s');
  await provider.allow(caller, '--label', 'former');
  await provider.allow(other, '--label', 'ops');
  await provider.json(['restart']);
  expect(await other.fails(['connect', 'tool'])).toMatchObject({ message: expect.stringContaining('not allowed') });
  expect((await caller.run(['connect', 'tool'])).stdout).toBe('in\n');
  await provider.stop();
});

test('no command outlives a node that is killed', async () => {
  const node = await serve();
  await node.register('idle', '--expose-cmd', "trap '' TERM; sleep 600 & echo $$ $!; wait", '--allow', 'fleet');
  const connection = node.start(['connect', 'idle'], { keepInput: true });
  const pids = (await connection.until(({ stdout }) => stdout)).trim().split(' ');
  expect(pids.map(isRunning)).toEqual([true, true]);
  await node.node.kill();
  expect(await connection.done).toMatchObject({ code: 1, stderr: expect.stringContaining('was cut') });
  await eventually(() => !pids.some(isRunning));
});

test("a PROXY header comes first, with the caller's address and key", async () => {
  const { provider, caller } = await callers();
  const { address, sockets } = await backend((socket) => socket.end());
  await provider.register('edge', '--expose', address, '--allow', 'ops', '--proxy-protocol');
  await caller.run(['connect', 'edge'], { input: 'payload' });
  const received = await buffer(sockets[0]);
  expect(received.toString('hex', 0, 20)).toBe('0d0a0d0a000d0a515549540a2111004f7f000001');
  expect(received.toString('latin1', 28)).toBe(`\x05\x00\x40${caller.key}payload`);
});

test('a fetched document, an import and a copied descriptor never bring expose', async () => {
  const node = await serve();
  const exposure = { Expose: { cmd: 'cat' }, allow: ['fleet'] };
  const port = await listening(
    createServer((_, response) => response.end(JSON.stringify({ name: 'fetched', ...exposure }))),
  );
  const fetched = await node.run(['register', '--file', `http://127.0.0.1:${port}/`]);
  expect(fetched.stderr).toContain('not carried over: expose');
  const own = await node.register('own', '--expose-cmd', 'echo mine', '--allow', 'fleet');
  const smuggled = { expose: { cmd: 'echo theirs' }, allow: ['fleet'] };
  const documents = [
    { name: 'card', skills: [], ...smuggled },
    { name: 'server', packages: [], ...smuggled },
    { ...own, id: '0'.repeat(32), name: 'copy', ...smuggled },
    { ...own, description: 'edited', ...smuggled },
  ];
  await node.json(['register', '--file', file('documents.json', documents)]);
  expect(await node.names('--exposed')).toEqual(['own']);
  expect((await node.run(['connect', 'own'])).stdout).toBe('mine\n');
});

test("--mcp advertises a server's description and tools, and says why if it cannot", async () => {
  const node = await serve();
  const expose = (command) => ['--mcp', '--allow', 'fleet', '--expose-cmd', command];
  expect(
    await node.register('sums', ...expose(`'${process.execPath}' '${join(ROOT, 'test/programs/mcp-server.js')}'`)),
  ).toMatchObject({
    description: 'Does sums.',
    tags: ['protocol:mcp', 'skill:add', 'skill:whoami'],
    metadata: { transport: 'stdio', version: '1.2.3', 'skill.add': 'Adds two numbers.' },
  });
  const { message } = await node.fails(['register', '--name', 'broken', ...expose('echo no key >&2; exit 3')]);
  expect(message).toContain('exit 3: no key');
  const crashed = await node.fails(['register', '--name', 'broken', ...expose(`'${process.execPath}' /nowhere.js`)]);
  expect(crashed.message).toContain('Cannot find module');
  expect([await node.names(), await node.names('--text', 'numbers')]).toEqual([['sums'], ['sums']]);
});
