// A man page for each command, from the command tree.
import { examplesOf } from '../src/cli/command.js';

const EXIT_STATUS = {
  0: 'Done, including a search that matched nothing.',
  1: 'Failed, including removing something that is not there.',
  2: 'Bad usage or invalid input. Nothing was changed.',
  3: '--min or --wait was not met.',
  4: 'No node is running, or no given peer answered, where one is needed; or the node cannot know that nothing matches.',
};

const ENVIRONMENT = {
  LEYLINE_HOME: 'The home, if --home is not given. Otherwise $XDG_CONFIG_HOME/leyline, or ~/.config/leyline.',
  LEYLINE_KEY: 'A private key of 64 hex digits, used in place of identity.json.',
  'LEYLINE_LISTEN, LEYLINE_ANNOUNCE, LEYLINE_PEER, LEYLINE_MDNS, LEYLINE_SHARE, LEYLINE_RELAY, LEYLINE_HTTP, LEYLINE_DNS, LEYLINE_CONFIG':
    'As the options of those names. An option beats a variable, which beats the config file.',
  NO_COLOR: 'Turns colour off.',
};

const FILES = {
  'identity.json': 'The private key.',
  'trust.json': 'The trust list. A running node picks up edits.',
  'config.yaml': 'Settings for serve: listen, announce, peers, mdns, share, relay, http, dns.',
  'state/': 'Registrations, memberships, withdrawals and remembered peers.',
  'leyline.sock': 'The HTTP interface of the running node.',
  'leyline.log': 'The log of a node started with --detach.',
};

/** `\&` keeps a leading dot or quote from being read as a request. */
const roff = (text) => `\\&${text.replaceAll('\\', '\\e').replaceAll('-', '\\-').replaceAll("'", '\\(aq')}`;
const section = (title, body) => (body.length > 0 ? [`.SH ${title}`, ...body] : []);
const terms = (pairs) => pairs.flatMap(([term, meaning]) => ['.TP', `\\fB${roff(term)}\\fR`, roff(meaning)]);
const wordsOf = (command) => (command.parent ? [...wordsOf(command.parent), command.name()] : [command.name()]);

/** A page for each command, by file name. */
export function manPages(command) {
  const help = command.createHelp();
  const name = wordsOf(command).join('-');
  const children = help.visibleCommands(command).filter((each) => each.name() !== 'help');
  const reference = (each) => `${wordsOf(each).join('-')}(1)`;
  const groups = help.groupItems(
    [...command.options],
    help.visibleOptions(command),
    (option) => option.helpGroupHeading ?? 'Options:',
  );
  const options = [...groups].flatMap(([heading, members]) => [
    ...(groups.size > 1 ? [`.SS ${roff(heading.replace('Options', 'General').replace(/:$/, ''))}`] : []),
    ...terms(members.map((option) => [option.flags, help.optionDescription(option)])),
  ]);
  const lines = [
    `.TH ${name.toUpperCase()} 1 "" "leyline ${globalThis.LEYLINE_VERSION}" "leyline manual"`,
    '.ad l',
    '.nh',
    ...section('NAME', [`${name} \\- ${roff(command.summary()).slice(2)}`]),
    ...section('SYNOPSIS', [roff(help.commandUsage(command))]),
    ...section('DESCRIPTION', [roff(command.description())]),
    ...section('COMMANDS', terms(children.map((each) => [reference(each), each.summary()]))),
    ...section('OPTIONS', options),
    ...section('EXAMPLES', ['.nf', ...examplesOf(command).map(roff), '.fi']),
    ...(command.parent
      ? section('SEE ALSO', [roff(`leyline(1), for the options that every command takes and for exit codes.`)])
      : [
          ...section('EXIT STATUS', terms(Object.entries(EXIT_STATUS))),
          ...section('ENVIRONMENT', terms(Object.entries(ENVIRONMENT))),
          ...section('FILES', ['These are in the home.', ...terms(Object.entries(FILES))]),
        ]),
  ];
  return Object.assign({ [`${name}.1`]: `${lines.join('\n')}\n` }, ...children.map((each) => manPages(each)));
}
