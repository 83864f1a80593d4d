// Writes completions/ and man/ from the CLI's command tree. With --check, fails if they are stale instead.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { register } from 'tsx/esm/api';

process.chdir(join(import.meta.dirname, '..'));
globalThis.LEYLINE_VERSION = JSON.parse(readFileSync('package.json', 'utf8')).version;
register();
const { addAllCommands } = await import('../src/cli/all-commands.js');
const { createProgram } = await import('../src/cli/program.js');
const { completionScript } = await import('../src/cli/completion-scripts.js');
const { manPages } = await import('./man-pages.js');

const program = addAllCommands(createProgram({}), {});
const folders = {
  completions: {
    'leyline.bash': completionScript(program, 'bash'),
    _leyline: completionScript(program, 'zsh'),
    'leyline.fish': completionScript(program, 'fish'),
  },
  man: manPages(program),
};

// npm installs only the pages that package.json lists by name.
const manifest = {
  ...JSON.parse(readFileSync('package.json', 'utf8')),
  man: Object.keys(folders.man).map((name) => `man/${name}`),
};

/** With no content, the file should not exist. */
function keepCurrent(path, content) {
  if (existsSync(path) && readFileSync(path, 'utf8') === content) return;
  if (process.argv.includes('--check')) {
    console.error(`${path} is stale. Run: npm run generate`);
    process.exitCode = 1;
  } else if (content === undefined) rmSync(path);
  else writeFileSync(path, content);
}

keepCurrent('package.json', `${JSON.stringify(manifest, null, 2)}\n`);
for (const [folder, files] of Object.entries(folders)) {
  mkdirSync(folder, { recursive: true });
  for (const name of new Set([...readdirSync(folder), ...Object.keys(files)]))
    keepCurrent(join(folder, name), files[name]);
}
