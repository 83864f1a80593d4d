// Nodes that start at one time, and so learn from peers that have yet to learn themselves.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { LeylineNode, names } from '../support/library.js';
import { later } from '../support/dispose.js';
import { preparedHomes } from '../support/prepared-homes.js';
import { eventually } from '../support/wait.js';

/** Resolves once the node listens, with a promise for the end of its start. */
async function begin({ path, listen }, peer) {
  const node = new LeylineNode({ home: path, listen: [listen], peers: [peer.listen], mdns: false });
  later(() => node.stop());
  const started = node.start();
  await eventually(async () => {
    const socket = connect(listen.split(':')[1], '127.0.0.1');
    await once(socket, 'connect');
    socket.destroy();
  });
  return { node, started };
}

test.each([1, 2])('a start behind %i other starting nodes ends only when it has what they fetch', async (hubs) => {
  const [provider, ...chain] = await preparedHomes(hubs + 2);
  await provider.register('db');
  await provider.serve();
  provider.node.child.kill('SIGSTOP');
  let last;
  for (const [index, home] of chain.entries()) last = await begin(home, chain[index - 1] ?? provider);

  const found = last.started.then(() => names(last.node, { name: 'db' }));
  await sleep(500);
  provider.node.child.kill('SIGCONT');
  const resumedAt = performance.now();
  expect(await found).toEqual(['db']);
  // Nodes that waited for each other would give up only after ten seconds.
  expect(performance.now() - resumedAt).toBeLessThan(7000);
});
