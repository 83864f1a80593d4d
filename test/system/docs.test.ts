// Runs the examples of each page, in order, on hosts in network namespaces. A line "# On NAME" moves to that host.
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BIN, Process, ROOT } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';
import { Lan } from '../support/namespaces.js';

/** At 10.0.0.5, 10.0.0.6 and 10.0.0.7. */
const HOSTS = ['hub', 'web', 'laptop'];

const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)]
  .map((page) => [page, [...readFileSync(join(ROOT, page), 'utf8').matchAll(/^```(sh|js)\n([^]*?)^```/gm)]])
  // CI runs the npm commands itself.
  .map(([page, blocks]) => [page, blocks.filter(([, , code]) => !code.startsWith('npm '))])
  .filter(([, blocks]) => blocks.length > 0);

test.each(pages)('the examples in %s run', async (_, blocks) => {
  const [lan, cwd] = [new Lan(), temporaryDirectory()];
  const script = [
    'set -euo pipefail',
    `leyline() { $on ${process.execPath} ${BIN} "$@"; }`,
    ...['curl', 'dig'].map((tool) => `${tool}() { $on ${tool} "$@"; }`),
  ];
  for (const name of HOSTS) {
    const host = await lan.host();
    later(() => host.run(['stop']));
    script.push(`on_${name}() { on='${host.prefix.join(' ')}'; export LEYLINE_HOME=${host.path}; }`);
  }
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules/leyline'));
  cpSync(join(ROOT, 'examples'), join(cwd, 'examples'), { recursive: true });

  script.push('on_hub', 'set -x');
  for (const [index, [, language, code]] of blocks.entries()) {
    if (language === 'js') writeFileSync(join(cwd, `${index}.mjs`), code);
    script.push(language === 'js' ? `$on ${process.execPath} ${index}.mjs` : code.replace(/^# On (\w+).*/gm, 'on_$1'));
  }
  const { code, stderr } = await new Process(['bash', '-c', script.join('\n')], {
    cwd,
    env: { LEYLINE_MDNS: '', no_proxy: '*' },
  }).done;
  expect(code === 0 ? '' : stderr).toBe('');
});

test('every test that the threat model names exists', () => {
  const sources = readdirSync(join(ROOT, 'test'), { recursive: true }).filter((name) => name.endsWith('.test.ts'));
  const tests = sources.map((name) => readFileSync(join(ROOT, 'test', name), 'utf8')).join();
  const rows = readFileSync(join(ROOT, 'docs/threat-model.md'), 'utf8').match(/^\| (Can|Cannot) .*/gm);
  expect(rows.length).toBeGreaterThan(15);
  expect(rows.filter((row) => !tests.includes(/"([^"]+)" \|$/.exec(row)?.[1] ?? '\0'))).toEqual([]);
});
