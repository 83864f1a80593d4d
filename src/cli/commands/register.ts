import { Option } from 'commander';
import { call } from '../../client/call.js';
import type { Reply } from '../../operations/index.js';
import { splitList, splitPairs } from '../../util/arguments.js';
import { LeylineError, invalid } from '../../util/errors.js';
import { plural, quote } from '../../util/text.js';
import type { ServiceDescriptor } from '../../model/types.js';
import { addCheckOptions, checksFrom, type CheckOptions } from '../check-options.js';
import { commandAfterDashes, milliseconds, repeatable, subcommand, type Define, type Session } from '../command.js';
import { waitingNote, deliveryNotes } from '../output/describe.js';
import type { Output } from '../output/output.js';
import { addExposeOptions, exposureFrom, type ExposeOptions } from '../expose-options.js';

interface Options extends CheckOptions, ExposeOptions {
  name?: string;
  tag?: string[];
  description?: string;
  ttl?: string;
  meta?: string[];
  url?: string;
  port?: string;
  scheme?: string;
  instance?: string;
  file?: string;
  stopDelay?: number;
  prune?: boolean;
  dryRun?: boolean;
  peer?: string[];
}

/** The fields that were given as options, and no others. */
function fieldsFrom(options: Options): Record<string, unknown> {
  const { name, description, ttl, url, port, scheme, instance } = options;
  const metadata = splitPairs(options.meta);
  const bare = Object.keys(metadata ?? {}).find((key) => metadata![key] === null);
  if (bare !== undefined) throw invalid(`--meta ${quote(bare)} must be KEY=VALUE`);
  const check = checksFrom(options);
  return Object.fromEntries(
    Object.entries({
      name,
      tags: splitList(options.tag),
      description,
      ttl,
      metadata,
      url,
      port,
      scheme,
      instance,
      check,
      ...exposureFrom(options),
    }).filter(([, value]) => value !== undefined),
  );
}

/** A second file would replace the first, and --prune would then remove the first one's services. */
function once(path: string, earlier: string | undefined): string {
  if (earlier !== undefined)
    throw invalid('--file can be given only once', 'Put the files in one directory, and give that.');
  return path;
}

/** Most often the node runs as another user, and so from another home. */
function nobodyServes(home: string): string {
  return `warning: not advertised, since no node is running in ${home}. It is saved there for "leyline serve". To use another user's node, set LEYLINE_SOCKET to its --app-socket.`;
}

function summary({ added, updated, unchanged, removed }: Reply<'register'>['counts']): string {
  const parts = Object.entries({ added, updated, unchanged, removed }).filter(([, count]) => count > 0);
  return `${plural(added + updated + unchanged, 'service')}: ${parts.map(([action, count]) => `${count} ${action}`).join(', ') || 'nothing to do'}`;
}

async function print(out: Output, { items, counts, changes }: Reply<'register'>, fromFile: boolean): Promise<void> {
  if (changes) {
    const rows = changes
      .filter(({ action }) => action !== 'unchanged')
      .map(({ action, name, instance }) => [action, name, instance ?? '']);
    await out.result(changes, () =>
      out.table(
        { columns: [{ title: 'WOULD BE' }, { title: 'NAME', fit: 'cut' }, { title: 'INSTANCE', fit: 'cut' }], rows },
        'Nothing would change.',
      ),
    );
    return out.note(`Dry run of ${summary(counts)}. Nothing was changed.`);
  }
  const one = fromFile ? undefined : (JSON.parse(items[0]!) as ServiceDescriptor);
  const said = one
    ? `${counts.added ? 'registered' : 'updated'} ${one.name} (${one.id})`
    : `registered ${summary(counts)}`;
  if (!out.json) return out.lines(said);
  await out.jsonText(one ? items[0]! : `[${items.join()}]`);
  out.note(said);
}

async function run(session: Session, words: string[], options: Options): Promise<void> {
  const { out, target } = session;
  const command = commandAfterDashes(session, words);
  const { file, prune, dryRun, peer: peers } = options;
  const fields = fieldsFrom(options);
  if (file === undefined && !('name' in fields))
    throw invalid('--name or --file is needed', 'For example: leyline register --name api --tag http');
  if (prune && file === undefined) throw invalid('--prune needs --file');
  if (options.stopDelay !== undefined && command.length === 0) throw invalid('--stop-delay needs a command after "--"');
  if (command.length > 0) {
    if (file ?? dryRun ?? peers) throw invalid('a command cannot be used with --file, --dry-run or --peer');
    session.exitCode = await (
      await import('../wrapper.js')
    ).advertiseWhile(session, fields, command, options.stopDelay);
    return;
  }

  const loaded =
    file === undefined
      ? undefined
      : await out.during(
          'Reading',
          import('../service-input.js').then(({ loadServices }) => loadServices(session, file, fields)),
        );
  const args = { origin: loaded?.source, copiedIds: loaded?.copiedIds, prune, dryRun, peers };
  const services = loaded?.services ?? [fields];
  const doing = `Registering ${plural(services.length, 'service')}`;
  out.before(doing, loaded?.bytes ?? 0);
  const reply = await out.during(doing, call(target, 'register', args, { items: services }));
  const { delivery, waiting, outOfScope } = reply;
  const notes = dryRun ? [] : deliveryNotes(delivery, nobodyServes(target.paths.home));
  if (peers && delivery && ((!delivery.acknowledged && !delivery.unconfirmed) || delivery.heldBack?.length)) {
    const untrusted = delivery.refusals.some(({ reason }) => reason === 'untrusted');
    const key = untrusted && reply.items[0] && (JSON.parse(reply.items[0]) as ServiceDescriptor).providerPubkey;
    const why = delivery.heldBack?.length ? notes.slice(0, -1) : notes;
    throw new LeylineError(
      'refused',
      `saved here, but not accepted by a peer. ${why.join(' ')}`,
      key ? `There, run: leyline trust allow ${key}` : undefined,
    );
  }
  out.note(...(loaded?.notes ?? []));
  await print(out, reply, Boolean(loaded));
  out.note(...waiting.map(waitingNote));
  if (reply.hostOnly)
    out.note(
      `warning: ${quote(reply.hostOnly)} works only on this host, so other hosts are not sent to it. To give this host's address, use --port.`,
    );
  if (outOfScope) out.note(`warning: ${outOfScope}`);
  if (reply.untrustedCaller)
    out.note(
      `warning: --allow names a key that cannot call until it joins, or you run: leyline trust allow ${reply.untrustedCaller}`,
    );
  if (waiting.length === 0 || waiting.length < services.length) out.note(...notes);
}

export const register: Define = (program, session) => {
  const command = subcommand(program, 'register [command...]', {
    summary: 'Sign, save and advertise a service',
    details:
      'Registering the same name and instance again updates it. With a command after "--", the service is not saved, and is advertised only while the command runs.',
    examples: [
      'leyline register --name api --tag http --port 8080',
      'leyline register --name db --check-tcp localhost:5432',
      'leyline register --name db --expose localhost:5432 --allow role:app',
      'leyline register --file services.yaml --prune',
      "echo '- {name: db, tags: [sql], check: {tcp: localhost:5432}}' | leyline register --file -",
      'leyline register --name worker --tag queue:mail -- node worker.js',
    ],
  })
    .usage('[options] [-- command...]')
    .option('--name <name>', "the service's name")
    .option('--tag <tag>', 'a tag; repeat it, or separate with commas', repeatable)
    .option('--description <text>', 'what it does')
    .option('--url <url>', 'where to call it; short for --meta url=URL')
    .option('--port <n>', "in place of --url: this host's address, kept current, with this port")
    .option('--scheme <scheme>', 'with --port: the scheme of the URL (default: http)')
    .option('--meta <k=v>', 'a metadata pair', repeatable)
    .option('--ttl <duration>', 'how long it lasts without a renewal (default: 5m)')
    .option('--instance <text>', 'tells apart services of one name on this node')
    .option('--peer <addr>', 'also deliver it to this peer now, even with no node running', repeatable)
    .option(
      '--stop-delay <duration>',
      'on a signal to stop, withdraw and wait this long before the command gets it',
      milliseconds,
    )
    .optionsGroup('From a file:')
    .option(
      '--file <file>',
      'services in JSON, YAML or JSON Lines; an A2A card, MCP server.json or Consul service; a directory of those, a URL, or - for stdin',
      once,
    )
    .option('--prune', "also remove this node's services that the file does not list")
    .addOption(new Option('--dry-run', 'show what would change, and change nothing').conflicts('peer'));
  addExposeOptions(addCheckOptions(command)).action((words: string[], options: Options) =>
    run(session, words, options),
  );
};
