import { watchStreams } from '../../client/lookups.js';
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
    examples: ['leyline watch --tag http', `leyline watch | jq -r 'select(.type == "removed") | .service.name'`],
  });
  withShortLivedOptions(withFilters(command, 'limit')).action(async (options: LookupOptions) => {
    const { out, target } = session;
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
    const state = new WatchState();
    const table =
      out.isTerminal && !out.json ? new (await import('../output/live-table.js')).LiveTable(session, state) : undefined;
    for await (const lines of watchStreams(
      { ...target, ...shortLivedOptions(options) },
      typedFilters(options),
      (note) => (table ?? out).note(note),
    )) {
      if (!lines) state.beginStream();
      const events = (lines ?? []).flatMap((line) => state.apply(JSON.parse(line) as WatchEvent));
      if (table) table.show(events);
      else if (events.length > 0)
        await out.write(printableJson(events.map((event) => `${JSON.stringify(event)}\n`).join('')));
    }
  });
};
