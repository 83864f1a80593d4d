import { Option } from 'commander';
import { errorFrom } from '../../client/socket.js';
import { call } from '../../client/call.js';
import { discover as lookUp } from '../../client/lookups.js';
import type { Reply } from '../../operations/index.js';
import { queryFrom } from '../../model/typed-query.js';
import { wholeNumber } from '../../util/arguments.js';
import { formatDuration } from '../../util/duration.js';
import { LeylineError, invalid } from '../../util/errors.js';
import { THIS_NODE, plural, printableJson, quote, shortKey } from '../../util/text.js';
import type { ServiceDescriptor } from '../../model/types.js';
import type { Hidden } from '../../diagnosis/explain.js';
import { milliseconds, subcommand, type Define, type Session } from '../command.js';
import { serviceTable, when, type Labels } from '../output/describe.js';
import {
  shortLivedOptions,
  typedFilters,
  withFilters,
  withShortLivedOptions,
  type LookupOptions,
} from '../filter-options.js';
import type { Output } from '../output/output.js';
import type { Colour, Column } from '../output/table.js';

type Format = 'table' | 'json' | 'ndjson' | 'prometheus';

interface Options extends LookupOptions {
  local?: boolean;
  min?: string;
  wait?: number;
  explain?: boolean;
  format?: Format;
}

const STATE_COLOURS: Record<string, Colour> = { advertised: 'green', failing: 'red' };

function parsed(out: Output, items: string[]): ServiceDescriptor[] {
  out.before(`Listing ${items.length} services`, items.length * (items[0]?.length ?? 0));
  return items.map((text) => JSON.parse(text) as ServiceDescriptor);
}

function printJson(out: Output, format: Format, items: string[]): Promise<void> {
  return format === 'ndjson'
    ? out.write(printableJson(items.map((item) => `${item}\n`).join('')))
    : out.jsonText(`[${items.join()}]`);
}

function printHidden(out: Output, hidden: Hidden[], labels: Labels): Promise<void> {
  const lines = hidden.flatMap(
    ({ reason, providerPubkey: key, name = 'any services', instance, since, detail, hint }) => {
      const service = instance ? `${name} (instance ${instance})` : name;
      const began = since === undefined ? '' : `, since ${when(out, since)}`;
      const provider = labels[key] ?? shortKey(key);
      return [`  ${reason}: ${service} from ${provider}${began}`, ...(detail ? [`    ${detail}`] : []), `    ${hint}`];
    },
  );
  return out.lines(hidden.length > 0 ? 'Hidden:' : 'Nothing is known to be hidden.', ...lines);
}

function detailOf(out: Output, local: Reply<'local'>['states'][number]): string {
  const { state, reason, lastFailure, outOfScope, expose, allow } = local;
  const exposure = expose && `exposes ${expose.tcp ?? JSON.stringify(expose.cmd)} to ${allow?.join(', ')}`;
  const failure =
    lastFailure && `${state === 'failing' ? '' : 'last failed '}${when(out, lastFailure.at)}: ${lastFailure.detail}`;
  return [reason || failure, outOfScope, exposure].filter(Boolean).join('; ');
}

async function discoverLocal({ out, target }: Session, options: Options, format: Format): Promise<void> {
  if (format === 'prometheus') throw invalid('--local cannot be used with --format prometheus');
  const { items, states } = await out.during(
    'Listing',
    call(target, 'local', { query: queryFrom(typedFilters(options)) }),
  );
  const services = parsed(out, items);
  const why = states.map((state) => detailOf(out, state));
  if (format !== 'table') {
    out.note(
      ...states.flatMap(({ state }, index) =>
        state === 'advertised' || state === 'saved'
          ? []
          : [`${services[index]!.name} is ${state}${why[index] && ` (${why[index]})`}`],
      ),
    );
    return printJson(out, format, items);
  }
  const columns = [
    { title: 'NAME', fit: 'cut', colour: () => 'cyan' },
    { title: 'INSTANCE', fit: 'cut' },
    { title: 'STATE', colour: (state: string) => STATE_COLOURS[state] ?? 'yellow' },
    { title: 'TAGS', fit: 'cut' },
    { title: 'DETAIL', fit: 'wrap' },
  ] satisfies Column[];
  const rows = services.map(({ name, tags }, index) => [
    name,
    states[index]!.instance ?? '',
    states[index]!.state,
    tags.join(),
    why[index]!,
  ]);
  await out.table({ columns, rows }, 'No service registered here matches.');
}

async function run(session: Session, options: Options): Promise<void> {
  const { out, target } = session;
  const { wait, explain, format = out.json ? 'json' : 'table' } = options;
  if (out.json && format === 'table') throw invalid('--json cannot be used with --format table');
  if (explain && format !== 'table' && format !== 'json')
    throw invalid(`--explain cannot be used with --format ${format}`);
  if (options.local && !explain && options.min === undefined && wait === undefined)
    return discoverLocal(session, options, format);

  const min = wholeNumber(options.min) ?? (wait === undefined ? undefined : 1);
  const query = { ...queryFrom(typedFilters(options)), ...(options.local && { provider: THIS_NODE }) };
  const args = { query, min, wait, explain, prometheus: format === 'prometheus' };
  const { items, matched, labels, hidden, notes, error } = await out.during(
    wait ? 'Waiting' : 'Looking',
    lookUp({ ...target, ...shortLivedOptions(options) }, args),
  );

  const none = matched > 0 ? 'Some services match, but --limit is 0.' : 'No services match.';
  if (format === 'table')
    await out.table(serviceTable(out, parsed(out, items), labels), error ? 'No services are known to match.' : none);
  else
    await (hidden
      ? out.jsonText(`{"services":[${items.join()}],"hidden":${JSON.stringify(hidden)}}`)
      : printJson(out, format, items));
  if (hidden && format === 'table') await printHidden(out, hidden, labels);
  if (error) throw errorFrom(error);
  if (matched >= Number(min ?? 0)) return out.note(...notes);
  const found = `found ${matched} of the ${plural(Number(min), 'service')} needed${wait ? ` after ${formatDuration(wait)}` : ''}`;
  throw new LeylineError('not-met', found, notes.join(' ') || undefined);
}

export const discover: Define = (program, session) => {
  const command = subcommand(program, 'discover', {
    summary: 'Find services',
    details:
      'Lists the services of trusted providers that match every filter, by name, provider and ID, with whole-name matches first. For one service\'s URL, use "leyline resolve". With no node running, it starts a short-lived one; after "leyline join", that sees the whole fleet.',
    examples: [
      'leyline discover --tag skill:code-review',
      "leyline discover --tag db --min 2 --wait 30s --json | jq -r '.[].metadata.url'",
      'leyline discover --peer 10.0.0.5:9876 --trust KEY',
      'leyline discover --name api --explain',
    ],
  });
  withShortLivedOptions(withFilters(command))
    .addOption(
      new Option(
        '--local',
        "list this node's own services, advertised or not, with their state; --min and --wait count only the advertised",
      ).conflicts(['peer', 'trust', 'provider']),
    )
    .option('--min <n>', 'exit 3 with fewer matches than this')
    .option('--wait <duration>', 'wait up to this long for --min matches, or for one', milliseconds)
    .option('--explain', 'also list what is hidden, and why')
    .addOption(new Option('--format <format>', 'how to print').choices(['table', 'json', 'ndjson', 'prometheus']))
    .allowExcessArguments()
    .action((options: Options) => {
      const [word] = command.args;
      if (word !== undefined)
        throw invalid(`unexpected argument ${quote(word)}`, 'To search for it, put --name or --tag before it.');
      return run(session, options);
    });
};
