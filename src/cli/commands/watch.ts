import { watchStreams } from '../../client/lookups.js';
import { invalid } from '../../util/errors.js';
import { printableJson } from '../../util/text.js';
import type { WatchEvent } from '../../model/types.js';
import { subcommand, type Define } from '../command.js';
import {
  shortLivedOptions,
  typedFilters,
  withFilters,
  withShortLivedOptions,
  type LookupOptions,
} from '../filter-options.js';
import { WatchState } from '../../client/watch-state.js';

export const watch: Define = (program, session) => {
  const command = subcommand(program, 'watch', {
    summary: 'Follow services as they come, change and go',
    details:
      'Shows a live table on a terminal. In a pipe, or with --json, it prints a JSON line for each current match, then {"type":"synced"}, then one for each change. It carries on if the node restarts.',
    examples: [
      'leyline watch --tag http',
      `leyline watch --name web --exact --exec 'jq length'`,
      `leyline watch | jq -r 'select(.type == "removed") | .service.name'`,
    ],
  });
  withFilters(command, 'limit')
    .optionsGroup('Acting on changes:')
    .option(
      '--exec <command>',
      'run this shell command with the matches as a JSON array on stdin: at the start, and after changes. Leaves out URLs that work only on another host',
    );
  withShortLivedOptions(command).action(async (options: LookupOptions & { exec?: string }) => {
    const { out, target } = session;
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
    const state = new WatchState();
    if (options.exec?.trim() === '') throw invalid('--exec must not be empty');
    const exec = options.exec
      ? new (await import('../exec-on-change.js')).ExecOnChange(options.exec, state, out)
      : undefined;
    process.on('exit', () => exec?.stop());
    const table =
      out.isTerminal && !out.json && !exec
        ? new (await import('../output/live-table.js')).LiveTable(session, state)
        : undefined;
    for await (const lines of watchStreams({ ...target, ...shortLivedOptions(options) }, typedFilters(options), {
      onNote: (note) => (table ?? out).note(note),
      usableOnly: Boolean(exec),
    })) {
      if (!lines) state.beginStream();
      const events = (lines ?? []).flatMap((line) => state.apply(JSON.parse(line) as WatchEvent));
      if (exec) exec.update(events.length > 0);
      else if (table) table.show(events);
      else if (events.length > 0)
        await out.write(printableJson(events.map((event) => `${JSON.stringify(event)}\n`).join('')));
    }
  });
};
