// Each parser gets FUZZ_INPUTS inputs: a few by default, 100,000 under `npm run test:fuzz`.
import { join } from 'node:path';
import { Home, ROOT } from './cli.js';
import { seeded } from './random.js';

export const INPUTS = Number(process.env.FUZZ_INPUTS ?? 1500);

/** Also checks this process for polluted prototypes. A node's own process is asked by `expectUnpolluted`. */
export function fuzz(name, run) {
  test(
    name,
    async () => {
      await run(seeded(Number(process.env.FUZZ_SEED ?? 1)));
      expect({}.polluted).toBeUndefined();
    },
    60_000 + INPUTS * 10,
  );
}

/** Counts acceptances and refusals. A parser may refuse only with a message for the user. */
export function tally(parse) {
  const counts = { accepted: 0, refused: 0 };
  for (let count = 0; count < INPUTS; count++) {
    try {
      parse();
      counts.accepted++;
    } catch (error) {
      if (error.code !== 'invalid-input') throw error;
      counts.refused++;
    }
  }
  expect(Math.min(counts.accepted, counts.refused)).toBeGreaterThan(0);
}

export const REPORTS_POLLUTION = {
  NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, 'test/programs/reports-pollution.cjs'))}`,
};
export const serve = (...args) => Object.assign(new Home(), { env: REPORTS_POLLUTION }).serve(...args);

export async function expectUnpolluted(node) {
  await node.stop();
  expect(node.node.stderr.split('\n').at(-2)).toBe('added to prototypes: []');
}
