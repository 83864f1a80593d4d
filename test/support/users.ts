// Commands run as other users than root, which the test must be.
import { chmodSync, chownSync, cpSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { BUILD, Home, Process } from './cli.js';
import { temporaryDirectory } from './dispose.js';

export const NOBODY = 65_534;

export function openDirectory() {
  const path = temporaryDirectory();
  chmodSync(path, 0o755);
  return path;
}

/** A home that the user owns. It has a copy of the program, since the checkout may be closed to others. */
export function homeOfUser(uid, gid = uid) {
  const directory = openDirectory();
  const home = new Home(join(directory, 'home'));
  mkdirSync(home.path, 0o700);
  chownSync(home.path, uid, gid);
  for (const name of ['bin', 'dist']) cpSync(join(BUILD, name), join(directory, name), { recursive: true });
  const asUser = ['setpriv', '--reuid', String(uid), '--regid', String(gid), '--clear-groups'];
  const program = [...asUser, process.execPath, join(directory, 'bin/leyline.js'), '--home', home.path];
  home.start = (args, options = {}) =>
    new Process([...program, ...args], { cwd: directory, ...options, env: { ...home.env, ...options.env } });
  return home;
}
