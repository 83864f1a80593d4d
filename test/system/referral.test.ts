import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryDirectory } from '../support/dispose.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';
import { startWorker } from '../support/worker.js';

const MOST_LINKS = 24;

test('a full node refers a newcomer to its peers, and serves it when those pass on too little', async () => {
  const [hub, newcomer, ...leaves] = Array.from({ length: 2 + MOST_LINKS }, () => new Signer());
  const [group, apart] = await Promise.all([startWorker('node-group.js'), startWorker('node-group.js')]);
  const start = ({ ask }, { privateKey }, name, trusted, peers = []) => {
    const home = temporaryDirectory();
    const entries = trusted.map(({ key }) => ({ publicKey: key, action: 'allow' }));
    writeFileSync(join(home, 'trust.json'), JSON.stringify(entries));
    return ask('start', { home, privateKey, peers, share: 'none' }, name);
  };
  const address = await start(group, hub, 'hub', [newcomer, ...leaves]);
  // The leaves do not trust each other, so each can pass on only the hub.
  for (const leaf of leaves) await start(group, leaf, 'leaf', [hub, newcomer], [address]);
  const count = async ({ ask }) => (await ask('views'))[0].split(',').length;
  await eventually(async () => expect(await count(group)).toBe(1 + MOST_LINKS));

  await start(apart, newcomer, 'newcomer', [hub, ...leaves], [address]);
  // Itself, the two leaves that it was referred to, and the hub through them.
  await eventually(async () => expect(await count(apart)).toBe(4));
  await eventually(async () => expect(await count(apart)).toBe(2 + MOST_LINKS));
}, 120_000);
