// Writes completions/ and man/ from the built CLI's command tree. With --check, fails if they are stale instead.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

process.chdir(join(import.meta.dirname, '..'));
const leyline = (...args) => execFileSync(process.execPath, ['bin/leyline.js', ...args], { encoding: 'utf8' });
const folders = {
  completions: {
    'leyline.bash': leyline('completion', 'bash'),
    _leyline: leyline('completion', 'zsh'),
    'leyline.fish': leyline('completion', 'fish'),
  },
  man: JSON.parse(leyline('__man')),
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
    console.error(`${path} is stale. Run: npm run build && npm run generate`);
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
