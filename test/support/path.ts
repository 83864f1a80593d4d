import { symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { BIN } from './cli.js';
import { temporaryDirectory } from './dispose.js';

/** An environment in which `leyline` is the built CLI, on the Node that runs the tests. */
export function withLeyline(env = {}) {
  const directory = temporaryDirectory();
  symlinkSync(BIN, join(directory, 'leyline'));
  return { ...env, PATH: [directory, dirname(process.execPath), process.env.PATH].join(':') };
}
