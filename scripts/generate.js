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

for (const [folder, files] of Object.entries(folders)) {
  mkdirSync(folder, { recursive: true });
  for (const name of new Set([...readdirSync(folder), ...Object.keys(files)])) {
    const path = join(folder, name);
    if (existsSync(path) && readFileSync(path, 'utf8') === files[name]) continue;
    if (process.argv.includes('--check')) {
      console.error(`${path} is stale. Run: npm run build && npm run generate`);
      process.exitCode = 1;
    } else if (name in files) writeFileSync(path, files[name]);
    else rmSync(path);
  }
}
