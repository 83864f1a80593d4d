// npm runs this after `npm ci` and when installing from git. For a global install from git it leaves out the
// development dependencies that the build needs, so they are fetched here.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync('node_modules/rolldown')) {
  const local = ['--no-global', '--location=project', '--prefix', process.cwd()];
  execFileSync('npm', ['ci', '--include=dev', '--ignore-scripts', '--loglevel=error', ...local], { stdio: 'inherit' });
}
await import('./build.js');
