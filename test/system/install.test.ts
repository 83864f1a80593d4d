import { cpSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Process, ROOT } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';

const MINUTES = 60_000;

async function sh(script, cwd, env = {}) {
  // npm gets the caller's whole environment, for its registry and certificates, but not the settings of this `npm run`.
  const outer = Object.fromEntries(
    Object.entries(process.env).map(([name, value]) => [
      name,
      /^npm_(package|lifecycle|config_local_prefix)/.test(name) ? undefined : value,
    ]),
  );
  const { code, stdout, stderr } = await new Process(['sh', '-ec', script], { cwd, env: { ...outer, ...env } }).done;
  if (code !== 0) throw new Error(`${script} exited ${code}:\n${stdout}\n${stderr}`);
  return stdout;
}

/** The working tree as a repository of its own, without anything that is built or installed. */
async function freshRepository() {
  const path = temporaryDirectory();
  for (const name of readdirSync(ROOT).filter((each) => !['.git', 'node_modules', 'dist'].includes(each)))
    cpSync(join(ROOT, name), join(path, name), { recursive: true });
  await sh('git init -q && git add -A && git -c user.name=test -c user.email=test@test.invalid commit -qm test', path);
  return path;
}

async function doesTheMainJob(bin, nodeBin = dirname(process.execPath)) {
  const cwd = temporaryDirectory();
  const env = {
    PATH: [bin, nodeBin, process.env.PATH].join(':'),
    LEYLINE_MDNS: 'false',
    MANPATH: undefined,
  };
  later(() => sh('leyline --home a stop || true', cwd, env));
  const found = await sh(
    `leyline --home a serve --detach --listen 127.0.0.1:0 --json > status.json
     leyline --home a register --name api --tag t > /dev/null
     leyline --home b discover --peer "$(jq -r '.multiaddrs[0]' status.json)" --trust "$(jq -r .publicKey status.json)" --tag t --json | jq -r '.[].name'`,
    cwd,
    env,
  );
  expect(found).toBe('api\n');
  return { cwd, env };
}

async function installsGlobally(source) {
  const prefix = temporaryDirectory();
  await sh(`npm install -g --install-links --prefix ${prefix} ${source}`, prefix);
  const { cwd, env } = await doesTheMainJob(join(prefix, 'bin'));
  expect(await sh('man leyline; man leyline-trust-allow', cwd, env)).toMatch(/Signed service discovery[^]*--issuer/);
}

async function installsAsDependency(source) {
  const project = temporaryDirectory();
  writeFileSync(join(project, 'package.json'), '{"type": "module"}');
  writeFileSync(
    join(project, 'main.ts'),
    `import { LeylineNode, type ServiceDescriptor } from 'leyline';
     const node = new LeylineNode({ listen: ['127.0.0.1:0'], mdns: false });
     await node.start();
     await node.registerService({ name: 'typed', ttl: '1m' });
     const found: ServiceDescriptor[] = await node.discoverServices({ name: 'typed' });
     // @ts-expect-error A name is text.
     void (() => node.registerService({ name: 1 }));
     console.log(found[0]?.name);
     await node.stop();`,
  );
  await sh(`npm install --allow-git=all ${source}`, project);
  expect(
    await sh(
      `${ROOT}/node_modules/.bin/tsc --strict --module nodenext --target es2022 main.ts && node main.js`,
      project,
    ),
  ).toBe('typed\n');
  await doesTheMainJob(join(project, 'node_modules/.bin'));
}

test(
  'the packed tarball holds only what users need, and installs globally and as a dependency',
  async () => {
    const destination = temporaryDirectory();
    const [{ filename, files }] = JSON.parse(await sh(`npm pack --json --pack-destination ${destination}`, ROOT));
    const tops = [...new Set(files.map(({ path }) => path.split('/')[0]))].sort();
    expect(tops).toEqual([
      'ARCHITECTURE.md',
      'CHANGELOG.md',
      'README.md',
      'bin',
      'completions',
      'dist',
      'docs',
      'examples',
      'man',
      'package.json',
    ]);
    await installsGlobally(join(destination, filename));
    await installsAsDependency(join(destination, filename));
  },
  10 * MINUTES,
);

/** The directory that holds `node`. With no version, it is the newest. */
async function nodeFromConda(version) {
  const prefix = join(temporaryDirectory(), 'node');
  await sh(`micromamba create -y -q -p ${prefix} -c conda-forge nodejs${version ? `=${version}` : ''}`);
  expect(await sh(`${prefix}/bin/node --version`)).toContain(`v${version}`);
  return join(prefix, 'bin');
}

test(
  'one package runs under other versions of Node than the one that built it, and says when Node is too old',
  async () => {
    const prefix = temporaryDirectory();
    await sh(`npm pack --pack-destination ${prefix}`, ROOT);
    await sh(`npm install -g --prefix ${prefix} ./leyline-*.tgz`, prefix);
    for (const version of ['26.1.0', '']) await doesTheMainJob(join(prefix, 'bin'), await nodeFromConda(version));
    await expect(doesTheMainJob(join(prefix, 'bin'), await nodeFromConda('24'))).rejects.toThrow('needs Node 26');
  },
  10 * MINUTES,
);

test.each([11, 12])(
  "the README's install lines work under npm %i",
  async (major) => {
    const [, fromCheckout, fromGit] = /To install it, run `(.+?)`[^`]+`(.+?)`/.exec(
      readFileSync(join(ROOT, 'README.md'), 'utf8'),
    );
    const [repository, tools] = [await freshRepository(), temporaryDirectory()];
    await sh(`npm install --prefix . npm@${major}`, tools);
    const PATH = [join(tools, 'node_modules/.bin'), dirname(process.execPath), process.env.PATH].join(':');
    expect(await sh('npm --version', tools, { PATH })).toMatch(new RegExp(`^${major}\\.`));
    // A checkout has had its `npm ci`. This is not committed, so the install from git still has to do without.
    symlinkSync(join(ROOT, 'node_modules'), join(repository, 'node_modules'));
    for (const [line, cwd] of [
      [fromGit.replace('git+URL', `git+file://${repository}`), tools],
      [fromCheckout, repository],
    ]) {
      const prefix = temporaryDirectory();
      await sh(line, cwd, { PATH, npm_config_prefix: prefix });
      await doesTheMainJob(join(prefix, 'bin'));
      expect(await sh(`man ${prefix}/lib/node_modules/leyline/man/leyline.1`)).toContain('Signed service discovery');
    }
  },
  15 * MINUTES,
);

test(
  'a git URL installs as a dependency',
  async () => installsAsDependency(`git+file://${await freshRepository()}`),
  15 * MINUTES,
);
