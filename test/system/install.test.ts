import { cpSync, readdirSync, writeFileSync } from 'node:fs';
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

async function doesTheMainJob(bin) {
  const cwd = temporaryDirectory();
  const env = {
    PATH: [bin, dirname(process.execPath), process.env.PATH].join(':'),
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
  await sh(`npm install ${source}`, project);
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

test(
  'a git URL installs globally and as a dependency',
  async () => {
    const url = `git+file://${await freshRepository()}`;
    await installsGlobally(url);
    await installsAsDependency(url);
  },
  15 * MINUTES,
);
