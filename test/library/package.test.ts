// What the build makes, as programs load it.
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { BIN, BUILD, Home, Process, file, listening, serve } from '../support/cli.js';
import { eventually } from '../support/wait.js';

test('import and require give one library, whose every error is its LeylineError', async () => {
  const port = await listening(createServer());
  const program = file(
    'main.mjs',
    `import { createRequire } from 'node:module';
     import { LeylineError, LeylineNode } from ${JSON.stringify(join(BUILD, 'dist/index.js'))};
     const required = createRequire(import.meta.url)(${JSON.stringify(join(BUILD, 'dist/index.cjs'))});
     const node = new LeylineNode({ listen: ['127.0.0.1:${port}'], mdns: false });
     const error = await node.start().catch((error) => error);
     console.log(error instanceof LeylineError, required.LeylineError === LeylineError);`,
  );
  expect((await new Process([process.execPath, program]).done).stdout).toBe('true true\n');
});

test('the build holds no bytecode and no addon', () => {
  const files = readdirSync(join(BUILD, 'dist'), { recursive: true, withFileTypes: true }).filter((each) =>
    each.isFile(),
  );
  expect(files.map(({ name }) => name).filter((name) => !/\.(c?js|d\.ts|txt)$/.test(name))).toEqual([]);
});

test('no version of a library is bundled twice', () => {
  const bundled = readFileSync(join(BUILD, 'dist/LICENSES.txt'), 'utf8').match(/^\S+ \d+\.\d+\.\d+(?= \()/gm);
  expect(bundled).toContainEqual(expect.stringMatching(/^libp2p /));
  expect(bundled).toEqual([...new Set(bundled)]);
});

test('a node compiles no WebAssembly, and sorts nothing by locale', async () => {
  const spy = file('spy.cjs', `WebAssembly.Module = String.prototype.localeCompare = () => process.exit(9);`);
  const node = await Object.assign(new Home(), { env: { NODE_OPTIONS: `--require ${spy}` } }).serve();
  const peer = await serve('--peer', node.address);
  await eventually(async () => (await node.json(['peers'])).some(({ publicKey }) => publicKey === peer.key));
});

test('a lookup through a running node loads no libp2p', async () => {
  const node = await serve();
  const lister = file(
    'lister.cjs',
    `process.on('exit', () => {
       const texts = Object.keys(require.cache).map((path) => require('node:fs').readFileSync(path, 'utf8'));
       console.log(texts.some((text) => text.includes('/yamux/' + '1.0.0')));
     });`,
  );
  const loadsLibp2p = async (home) =>
    (await new Process([process.execPath, '-r', lister, BIN, '--home', home, 'discover', '--json']).done).stdout;
  expect([await loadsLibp2p(node.path), await loadsLibp2p(`${node.path}-stopped`)]).toEqual([
    '[]\nfalse\n',
    '[]\ntrue\n',
  ]);
});
