import { InvalidArgumentError } from 'commander';
import { call } from '../../client/call.js';
import { queryFrom } from '../../model/typed-query.js';
import type { ServiceEvent } from '../../node/history.js';
import { parseMoment } from '../../util/moment.js';
import { subcommand, type Define } from '../command.js';
import { typedFilters, withFilters } from '../filter-options.js';
import { when, who } from '../output/describe.js';
import type { Colour, Column } from '../output/table.js';

const COLOURS: Record<string, Colour> = { added: 'green', updated: 'yellow', removed: 'red' };
const COLUMNS: Column[] = [
  { title: 'TIME' },
  { title: 'EVENT', colour: (type) => COLOURS[type] },
  { title: 'NAME', fit: 'cut', colour: () => 'cyan' },
  { title: 'INSTANCE', fit: 'cut' },
  { title: 'PROVIDER', fit: 'cut' },
  { title: 'REASON' },
  { title: 'DETAIL', fit: 'wrap' },
];

function moment(text: string): number {
  const time = parseMoment(text, Date.now());
  if (time === undefined)
    throw new InvalidArgumentError('Expected a duration such as 2h, or a time such as 2027-01-31T03:00.');
  return time;
}

export const events: Define = (program, session) => {
  const command = subcommand(program, 'events', {
    summary: 'Show what happened to services',
    details:
      'Lists the services that this node saw added, updated and removed, oldest first, with the reason for each removal. --limit keeps the latest. The history is kept across restarts, and can be read while the node is stopped.',
    examples: ['leyline events --since 12h', 'leyline events --name db --exact --since 2027-01-31T03:00'],
  });
  withFilters(command)
    .option('--since <when>', 'only since this long ago, or since this time (local, unless it names a zone)', moment)
    .action(async (options: { since?: number }) => {
      const { out, target } = session;
      const args = { query: queryFrom(typedFilters(options)), since: options.since };
      const { items, labels } = await out.during('Reading', call(target, 'events', args));
      if (out.json) return out.jsonText(`[${items.join()}]`);
      const rows = items.map((item) => {
        const {
          at,
          type,
          name,
          instance = '',
          providerPubkey: key,
          reason = '',
          detail = '',
        } = JSON.parse(item) as ServiceEvent;
        return [when(out, at), type, name, instance, labels[key] ?? who(out, key), reason, detail];
      });
      await out.table({ columns: COLUMNS, rows }, 'No events match.');
    });
};
