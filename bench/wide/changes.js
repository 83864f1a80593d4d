// Whatever changes all the services at once.
import { file } from '../../test/support/cli.js';
import { later } from '../../test/support/dispose.js';
import { eventually } from '../../test/support/wait.js';
import { get, holding, post } from '../contenders/leyline.js';

export async function load({ time, cli, services, count, providers, provider, node, peer, signers }) {
  if (providers === 1) {
    const json = file('services.json', services);
    const body = JSON.stringify(services);
    const yaml = file(
      'services.yaml',
      services
        .map(
          ({ name, description, tags, metadata }) =>
            `- name: ${name}\n  description: ${description}\n  ttl: 1h\n  tags: [${tags}]\n  metadata:\n${Object.entries(
              metadata,
            )
              .map(([key, value]) => `    ${key}: ${value}\n`)
              .join('')}`,
        )
        .join(''),
    );
    await time('`register --file`, JSON, until a peer has all', () =>
      cli(provider, 'register', '--file', json).then(() => holding(node, count)),
    );
    await time('`register --file --dry-run`, YAML', () =>
      cli(provider, 'register', '--file', yaml, '--dry-run', '--prune'),
    );
    await time('HTTP: POST of them all again, as one array', () => post(provider, body));
    await time('`discover --local`', () => cli(provider, 'discover', '--local'));
    await time('`drain`, `undrain`', () =>
      cli(provider, 'drain', services[0].name).then(() => cli(provider, 'undrain', services[0].name)),
    );
  } else {
    const descriptors = services.map(({ name, ...fields }, index) =>
      signers[index % providers].descriptor(name, fields),
    );
    await time('Wire: advertisements, until a peer has all', async () => {
      for (let start = 0; start < count; start += 2000)
        await peer.advertise(provider.address, ...descriptors.slice(start, start + 2000));
      await holding(node, count);
    });
  }
}

export async function upheavals({ time, cli, services, count, providers, provider, node, keys }) {
  await time('`trust block`, until all are purged', () =>
    cli(node, 'trust', 'block', ...keys).then(() => holding(node, 0)),
  );
  if (providers > 1) return;
  await cli(node, 'trust', 'remove', provider.key);
  await time('`trust allow`, until all are held', () =>
    cli(node, 'trust', 'allow', provider.key).then(() => holding(node, count)),
  );
  await time('`stop`, until a peer has none', () => provider.stop().then(() => holding(node, 0)));
  await time('`serve`, until a peer has all', () => provider.serve().then(() => holding(node, count)));
  await time('`keys rotate`, until a peer has all', async () => {
    await cli(provider, 'keys', 'rotate');
    const isGone = async () => (await get(node, `/v1/services?limit=1&provider=${provider.key}`)).text() === '[]';
    await eventually(isGone, 120_000);
    await holding(node, count);
  });
  const restartedAt = Date.now();
  const isRenewed = async ({ name }) =>
    (await get(node, `/v1/services?name=${name}&exact`)).json()[0].advertisedAt >= restartedAt;
  // Its successor is no child of this process.
  later(() => provider.run(['stop']));
  await time('`restart`, until a peer has all again', async () => {
    await provider.json(['restart']);
    await eventually(() => isRenewed(services.at(-1)), 120_000);
  });
  await time('`register --prune`, until a peer has none', () =>
    cli(provider, 'register', '--file', file('none.json', []), '--prune').then(() => holding(node, 0)),
  );
}
