import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Process, ROOT, pair, serve } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';
import { withLeyline } from '../support/path.js';
import { eventually } from '../support/wait.js';

/** A real terminal, in a tmux server of its own. */
async function terminal(command, env, columns = 120) {
  const cwd = temporaryDirectory();
  const tmux = async (...args) =>
    (
      await new Process(['tmux', '-u', '-f', '/dev/null', '-S', join(cwd, 'tmux'), ...args], {
        cwd,
        env: { HOME: cwd, LANG: 'C.UTF-8', ...env },
      }).done
    ).stdout;
  await tmux('new-session', '-d', '-x', String(columns), '-y', '24', command);
  later(() => tmux('kill-server'));
  const shows = (pattern, ...flags) =>
    eventually(async () => expect(await tmux('capture-pane', '-p', ...flags)).toMatch(pattern));
  return {
    cwd,
    shows,
    keys: (...keys) => tmux('send-keys', ...keys),
    screen: (...flags) => tmux('capture-pane', '-p', ...flags),
  };
}

test.each([
  ['bash --norc', `source ${ROOT}/completions/leyline.bash`],
  ['zsh -f', `fpath=(${ROOT}/completions $fpath); autoload compinit; compinit -u`],
  ['fish --no-config', `set -g fish_autosuggestion_enabled 0; source ${ROOT}/completions/leyline.fish`],
])('%s completes commands, options and live values, and runs none of them', async (shell, setUp) => {
  const { provider, consumer } = await pair();
  await Promise.all([
    consumer.allow(provider, '--label', 'web-one'),
    provider.register('reviewer', '--tag', 'skill:review', '--tag', 'x$(touch ran)'),
  ]);
  const { keys, shows, cwd } = await terminal(shell, withLeyline());
  await keys(`${setUp}; echo is-"ready"`, 'Enter');
  await shows(/is-ready/);
  const cases = [
    ['disc', /leyline .*discover/],
    ['trust pe', /trust pending/],
    ['discover --all-', /--all-tags/],
    ['discover --format nd', /ndjson/],
    ['discover --tag skill:r', /--tag skill:review/],
    ['watch --name rev', /--name reviewer/],
    ['trust block web', /block web-one/],
    ['discover --tag x', /x\\\$\\\(touch\\ ran\\\)/],
  ];
  for (const [typed, completed] of cases) {
    await keys('C-u', `leyline --home ${consumer.path} ${typed}`, 'Tab');
    await shows(completed);
  }
  expect(existsSync(join(cwd, 'ran'))).toBe(false);
});

test('on a terminal, watch is a live table that fits, names providers by label, and honours NO_COLOR', async () => {
  const { provider, consumer } = await pair();
  await Promise.all([
    consumer.allow(provider, '--label', 'web-one'),
    provider.register('first', '--tag', 'long-'.repeat(20)),
  ]);
  const watching = (env) =>
    terminal(`leyline --home ${consumer.path} watch`, withLeyline({ CI: undefined, NO_COLOR: undefined, ...env }), 60);
  const [coloured, plain] = [await watching({}), await watching({ NO_COLOR: '1' })];
  await plain.shows(/^NAME +TAGS +PROVIDER\nfirst +long-.*… +web-one\n\nWatching 1 service/, '-e');
  await coloured.shows('\x1b[36m', '-e');
  await provider.register('second');
  await provider.json(['unregister', 'first']);
  await plain.shows(/^NAME +PROVIDER\nsecond +web-one\n[^]*removed first \(unregistered\)/);
});

test.each([
  ['at once', ''],
  ['after --stop-delay', '--stop-delay 200ms'],
])('Ctrl-C reaches a wrapped command once, %s', async (_, delay) => {
  const node = await serve();
  const command = `leyline --home ${node.path} register --name w ${delay} -- node ${ROOT}/test/programs/counts-signals.cjs`;
  // Under a shell, since tmux would wake a process of its own that was stopped.
  const { keys, shows, screen } = await terminal(`sh -c 'trap : INT; ${command}; :'`, withLeyline());
  await shows(/ready/);
  const wrapper = Number(/under (\d+)/.exec(await screen())[1]);
  // Held still, the wrapper cannot pass on a signal so soon that the kernel would merge it with the terminal's.
  process.kill(wrapper, 'SIGSTOP');
  await keys('C-c');
  if (!delay) await shows(/got SIGINT/);
  process.kill(wrapper, 'SIGCONT');
  await shows(delay ? /Withdrawn[^]*got SIGINT/ : /got SIGINT/);
  // A signal for the wrapper alone is still passed on, and comes after any second SIGINT.
  process.kill(wrapper, 'SIGUSR2');
  await shows(/got SIGUSR2/);
  expect((await screen()).match(/got SIGINT/g)).toHaveLength(1);
});
