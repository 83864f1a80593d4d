// Bundles src/ and its libraries into dist/. The code is split wherever the source uses import(), so a command parses
// only what it runs, and each module is in exactly one file.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'rolldown';
import { libraryEdits } from './library-edits.js';
import { oneCopy, packageOf } from './one-copy.js';

process.chdir(join(import.meta.dirname, '..'));
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));

/** Gives the files that went in. The code is CommonJS, which `require` can load anywhere and Node starts sooner. */
async function writeCode() {
  for (const name of existsSync('dist') ? readdirSync('dist') : [])
    if (name !== 'types') rmSync(join('dist', name), { recursive: true });
  const { output } = await build({
    input: { index: 'src/index.ts', cli: 'src/cli/main.ts' },
    platform: 'node',
    plugins: [oneCopy(), libraryEdits()],
    transform: { target: 'node26', define: { LEYLINE_VERSION: JSON.stringify(version) } },
    output: {
      dir: 'dist',
      format: 'cjs',
      entryFileNames: '[name].cjs',
      chunkFileNames: 'chunks/[name]-[hash].cjs',
      dynamicImportInCjs: false,
      comments: false,
      // Node decodes and parses ASCII sooner, and keeps it in half the memory.
      charset: 'ascii',
      // The names of functions and classes stay, so that a stack trace can be read.
      minify: { compress: true, mangle: { keepNames: true } },
    },
  });
  const names = output.find(({ fileName }) => fileName === 'index.cjs').exports.join(', ');
  writeFileSync('dist/index.js', `import library from './index.cjs';\n\nexport const { ${names} } = library;\n`);
  return output.flatMap(({ moduleIds }) => moduleIds);
}

function writeLicences(inputs) {
  const folders = new Set(inputs.flatMap((input) => packageOf(input) ?? []));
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
      'node_modules/@typescript/native/bin/tsc',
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
    // A program that does not use Node's own types must still compile, with `any` in their place.
    writeFileSync(join('dist/types', file), text.replace(/^import .* from 'node:/gm, '// @ts-ignore\n$&'));
  }
  rmSync('dist/all-types', { recursive: true });
}

writeLicences(await writeCode());
if (!process.argv.includes('--no-types')) writeTypes();
