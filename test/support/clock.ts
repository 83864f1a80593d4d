import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Home, ROOT, file } from './cli.js';

/** A home whose processes have a wall clock that is off by `offset`, and that `stepTo` changes. */
export function homeWithClock(offset = 0) {
  const home = new Home();
  const path = file('offset', String(offset));
  home.env = {
    CLOCK_OFFSET_FILE: path,
    NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, 'test/programs/shifted-clock.cjs'))}`,
  };
  home.stepTo = (next) => {
    writeFileSync(path, String(next));
    home.node.child.kill('SIGWINCH');
  };
  return home;
}
