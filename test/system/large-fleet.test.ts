import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryDirectory } from '../support/dispose.js';
import { seeded } from '../support/random.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';
import { startWorker } from '../support/worker.js';

const SIZE = 100;
const SURVIVING_PROCESSES = 4;

test('100 real nodes, each given one address, all see all services, also after the first and a fifth are killed', async () => {
  const signers = Array.from({ length: SIZE }, () => new Signer());
  const trust = JSON.stringify(signers.map(({ key }) => ({ publicKey: key, action: 'allow' })));
  const [doomed, ...survivors] = await Promise.all(
    Array.from({ length: 1 + SURVIVING_PROCESSES }, () => startWorker('node-group.js')),
  );
  const indexes = [...signers.keys()];
  const victims = new Set([
    0,
    ...seeded(1)
      .shuffled(indexes.slice(1))
      .slice(0, SIZE / 5),
  ]);
  const allSee = async (groups, names, title) => {
    const [expected, start] = [names.toSorted().join(), performance.now()];
    await eventually(
      async () =>
        expect(
          (await Promise.all(groups.map(({ ask }) => ask('views')))).flat().filter((view) => view !== expected).length,
        ).toBe(0),
      120_000,
      200,
    );
    process.stderr.write(`${title}: ${Math.round(performance.now() - start)} ms\n`);
  };

  const began = performance.now();
  let first;
  for (const [index, { privateKey }] of signers.entries()) {
    const home = temporaryDirectory();
    writeFileSync(join(home, 'trust.json'), trust);
    const group = victims.has(index) ? doomed : survivors[index % SURVIVING_PROCESSES];
    const address = await group.ask('start', { home, privateKey, peers: first ? [first] : [] }, `of-${index}`);
    first ??= address;
  }
  process.stderr.write(`starting, one after another: ${Math.round(performance.now() - began)} ms\n`);
  await allSee(
    [doomed, ...survivors],
    indexes.map((index) => `of-${index}`),
    'all see all',
  );

  doomed.child.kill('SIGKILL');
  const left = indexes.filter((index) => !victims.has(index)).map((index) => `of-${index}`);
  await allSee(survivors, left, 'after the kill');
  await survivors[0].ask('register', 'new');
  await allSee(survivors, [...left, 'new'], 'a new service');
}, 600_000);
