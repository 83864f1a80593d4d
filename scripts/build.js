// Bundles src/ into dist/. Each module that the source loads with import() becomes a bundle of its own, so a command
// parses only the code that it runs. They are CommonJS because Node starts that several milliseconds sooner.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build } from 'esbuild';

process.chdir(join(import.meta.dirname, '..'));
const { version, dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const CLI = resolve('src/cli/main.ts');
const LIBRARY = resolve('src/index.ts');
const entries = new Set([LIBRARY, CLI]);
const bundleName = (entry) => relative('src', entry).replaceAll('/', '-').replace(/\.ts$/, '.cjs');

const lazyBundles = {
  name: 'lazy-bundles',
  setup(builder) {
    builder.onResolve({ filter: /^\./ }, ({ kind, path, importer }) => {
      if (kind !== 'dynamic-import' || !importer.startsWith(resolve('src'))) return undefined;
      const entry = resolve(dirname(importer), path.replace(/\.js$/, '.ts'));
      entries.add(entry);
      return { path: `./${bundleName(entry)}`, external: true };
    });
  },
};

/** What libraries load and leyline never uses: the importing file, the import, and the names that it must still export. */
const UNUSED = [
  // For subcommands in other programs. It brings in much of Node.
  ['commander/lib/command.js', 'node:child_process'],
  // Half a megabyte of keys for the table refresh, which net/host.ts switches off.
  ['kad-dht/dist/src/routing-table/refresh.js', './generated-prefix-list.js', 'default'],
  // Two WebAssembly modules, in place of which net/noise-crypto.ts is used.
  ['libp2p-noise/dist/src/noise.js', './crypto/index.js', 'defaultCrypto'],
  ['libp2p-noise/dist/src/index.js', './crypto/js.js', 'pureJsCrypto'],
];
const leftOut = new Set();

const withoutUnused = {
  name: 'without-unused',
  setup(builder) {
    builder.onResolve({ filter: /./ }, ({ importer, path }) => {
      const unused = UNUSED.find((each) => importer.endsWith(each[0]) && path === each[1]);
      return unused && leftOut.add(unused) && { path, namespace: 'unused', pluginData: unused[2] };
    });
    builder.onLoad({ filter: /./, namespace: 'unused' }, ({ pluginData: name }) => ({
      contents: name ? `const nothing = undefined; export { nothing as ${name} };` : '',
    }));
  },
};

/**
 * For bin/leyline.js, which wraps a bundle in the same way. Compiling eagerly caches every function, not only the
 * outermost, and pays only for the small bundle that every command runs.
 */
function writeCodeCache(path, eager) {
  if (eager) setFlagsFromString('--no-lazy');
  const script = new Script(`(function (require, module) {${readFileSync(path, 'utf8')}})`);
  setFlagsFromString('--lazy');
  writeFileSync(`${path}.cache`, script.createCachedData());
}

function writeLicences(folders) {
  const texts = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [
      `${name} ${version} (${license})`,
      ...files.map((file) => readFileSync(join(folder, file), 'utf8').trim()),
    ].join('\n\n');
  });
  writeFileSync(
    'dist/LICENSES.txt',
    `The packages bundled in this folder.\n\n${texts.join(`\n\n${'-'.repeat(80)}\n\n`)}\n`,
  );
}

/** Only the declarations that the library's entry leads to. */
function writeTypes() {
  execFileSync(
    process.execPath,
    [
      'node_modules/typescript/bin/tsc',
      '--declaration',
      '--emitDeclarationOnly',
      '--noCheck',
      '--outDir',
      'dist/all-types',
    ],
    { stdio: 'inherit' },
  );
  const reached = new Set(['index.d.ts']);
  for (const file of reached) {
    const text = readFileSync(join('dist/all-types', file), 'utf8');
    for (const [, path] of text.matchAll(/from '(\.[^']+)\.js'/g)) reached.add(join(dirname(file), `${path}.d.ts`));
    mkdirSync(dirname(join('dist/types', file)), { recursive: true });
    writeFileSync(join('dist/types', file), text);
  }
  rmSync('dist/all-types', { recursive: true });
}

mkdirSync('dist', { recursive: true });
for (const file of readdirSync('dist')) if (file.includes('.cjs')) rmSync(join('dist', file));
const packages = new Set();
for (const entry of entries) {
  const { metafile } = await build({
    entryPoints: [entry],
    outfile: join('dist', bundleName(entry)),
    bundle: true,
    platform: 'node',
    format: 'cjs',
    target: 'node20.20',
    supported: { 'dynamic-import': false },
    minifyWhitespace: true,
    minifySyntax: true,
    legalComments: 'none',
    // cosmiconfig can load TypeScript configs, which leyline never asks it to.
    external: [...Object.keys(dependencies), 'typescript'],
    define: { LEYLINE_VERSION: JSON.stringify(version) },
    plugins: [lazyBundles, withoutUnused],
    metafile: true,
    logLevel: 'error',
  });
  for (const input of Object.keys(metafile.inputs)) {
    const folder = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0];
    if (folder) packages.add(folder);
  }
}
for (const unused of UNUSED) if (!leftOut.has(unused)) throw new Error(`${unused[0]} no longer imports ${unused[1]}`);
writeFileSync(
  'dist/index.js',
  "import library from './index.cjs';\n\nexport const { LeylineError, LeylineNode } = library;\n",
);
for (const entry of entries) if (entry !== LIBRARY) writeCodeCache(join('dist', bundleName(entry)), entry === CLI);
writeLicences(packages);
if (!process.argv.includes('--no-types')) writeTypes();
