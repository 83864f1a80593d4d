import { discover } from '../../client/lookups.js';
import { queryFrom } from '../../model/typed-query.js';
import type { ServiceDescriptor } from '../../model/types.js';
import { formatDuration } from '../../util/duration.js';
import { LeylineError, invalid } from '../../util/errors.js';
import { printable, quote } from '../../util/text.js';
import { milliseconds, subcommand, type Define, type Session } from '../command.js';
import {
  shortLivedOptions,
  typedFilters,
  withFilters,
  withShortLivedOptions,
  type LookupOptions,
} from '../filter-options.js';

interface Options extends LookupOptions {
  wait?: number;
  all?: boolean;
}

async function run({ out, target }: Session, name: string, options: Options): Promise<void> {
  const { wait, all } = options;
  if (name.trim() === '') throw invalid('NAME must not be empty');
  const query = { ...queryFrom(typedFilters(options)), name, exact: true };
  // Stale services do not count towards a minimum, so without a wait none is asked for.
  const args = { query, wait, min: wait === undefined ? undefined : 1, resolve: all ? 'all' : 'one' };
  const { items, notes } = await out.during(
    wait ? 'Waiting' : 'Looking',
    discover({ ...target, ...shortLivedOptions(options) }, args),
  );
  if (items.length === 0) {
    const waited = wait ? ` after ${formatDuration(wait)}` : '';
    throw new LeylineError('not-met', `found no URL for ${quote(name)}${waited}`, notes.join(' ') || undefined);
  }
  const urls = (): string[] => items.map((item) => (JSON.parse(item) as ServiceDescriptor).metadata.url!);
  await (out.json
    ? out.jsonText(all ? `[${items.join()}]` : items[0]!)
    : out.write([...new Set(urls())].map((url) => `${printable(url)}\n`).join('')));
  out.note(...notes);
}

export const resolve: Define = (program, session) => {
  const command = subcommand(program, 'resolve <name>', {
    summary: "Print a service's URL",
    details:
      'Chooses at random among the services that have this whole name, in any letter case, and a URL that can work from this host. Exits 3 if there is none, and 4 if it cannot tell.',
    examples: [
      'curl "$(leyline resolve api)/health"',
      'leyline resolve db --tag primary --wait 30s',
      'leyline resolve web --all',
    ],
  });
  withShortLivedOptions(withFilters(command, 'name', 'exact', 'limit'))
    .option('--wait <duration>', 'wait up to this long for one', milliseconds)
    .option('--all', 'print every URL, one to a line')
    .action((name: string, options: Options) => run(session, name, options));
};
