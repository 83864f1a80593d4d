import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { invalid } from '../util/errors.js';
import { read } from '../util/schema.js';
import { DEFAULT_SETTINGS, SettingsSchema, type Settings } from '../model/settings.js';

const CONFIG_NAMES = ['config.yaml', 'config.yml', 'config.json'];

/** Settings as given on a command line: not yet checked. */
export type SettingFlags = { [K in keyof Settings]?: unknown };

/** Everything that decides a node's settings, kept so that they can be read again. */
export interface SettingSources {
  /** Without one, only a config file that is named is read. */
  home?: string;
  config?: string;
  flags: SettingFlags;
  env: NodeJS.ProcessEnv;
}

/** `peers` is spelt `--peer` and `LEYLINE_PEER`, after the flag that repeats. */
const outwardName = (path: string): string =>
  path.split('.')[0]!.replace('peers', 'peer').replace('appSocket', 'app-socket');
const BOOLEANS = new Map([
  ['true', true],
  ['1', true],
  ['false', false],
  ['0', false],
]);

function fromEnvironment(env: NodeJS.ProcessEnv): SettingFlags {
  const text = (name: string): string | undefined => env[`LEYLINE_${name}`] || undefined;
  const list = (name: string): unknown =>
    text(name)
      ?.split(/[\s,]+/)
      .filter(Boolean);
  const flag = (name: string): unknown => BOOLEANS.get(text(name)?.toLowerCase() ?? '') ?? text(name);
  return {
    listen: list('LISTEN'),
    announce: list('ANNOUNCE'),
    peers: list('PEER'),
    mdns: flag('MDNS'),
    share: text('SHARE'),
    relay: flag('RELAY'),
    http: text('HTTP'),
    dns: text('DNS'),
    appSocket: text('APP_SOCKET'),
  };
}

async function fromFile({ home, config, env }: SettingSources): Promise<Partial<Settings>> {
  const named = config ?? env.LEYLINE_CONFIG;
  const usual = home === undefined ? [] : CONFIG_NAMES.map((name) => join(home, name));
  const [path, other] = named ? [named] : usual.filter(existsSync);
  if (other) throw invalid(`both ${path} and ${other} exist`, 'Remove one of them.');
  return path ? (await import('./config-file.js')).readConfigFile(path) : {};
}

/** A flag beats a `LEYLINE_*` variable, which beats the config file, which beats the default. */
export async function loadSettings(sources: SettingSources): Promise<Settings> {
  return {
    ...DEFAULT_SETTINGS,
    ...(await fromFile(sources)),
    ...read(
      SettingsSchema,
      fromEnvironment(sources.env),
      (path) => `LEYLINE_${outwardName(path).toUpperCase().replace('-', '_')}`,
    ),
    ...read(SettingsSchema, sources.flags, (path) => `--${outwardName(path)}`),
  };
}
