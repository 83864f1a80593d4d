import type { Command } from 'commander';
import type { ShortLivedOptions } from '../api/offline.js';
import { splitList, type Filters } from '../api/query-params.js';
import { repeatable } from './command.js';

export interface LookupOptions extends Filters {
  peer?: string[];
  mdns: boolean;
  trust?: string[];
}

/** The options that `discover` and `watch` share. */
export function withLookupOptions(command: Command): Command {
  command
    .optionsGroup('Filters:')
    .option('--tag <tag>', 'has any of these tags; * is a wildcard', repeatable)
    .option('--all-tags', 'has all of the --tag tags')
    .option('--not-tag <tag>', 'has none of these tags', repeatable)
    .option('--name <name>', 'has this in its name, in any letter case')
    .option('--meta <k[=v]>', 'has this metadata key, or key and value', repeatable)
    .option('--provider <key>', 'is signed by this key, peer ID or label')
    .option('--id <id>', 'has this ID');
  return withShortLivedOptions(command);
}

export function withShortLivedOptions(command: Command): Command {
  return command
    .optionsGroup('For this run only, from a short-lived node:')
    .option('--peer <addr>', 'ask this peer', repeatable)
    .option('--trust <key>', 'accept this provider', repeatable)
    .option('--no-mdns', 'do not look for peers on the LAN')
    .optionsGroup('Options:');
}

export function shortLivedOptions({ peer, mdns, trust }: LookupOptions): ShortLivedOptions {
  return { peers: peer, mdns: mdns ? undefined : false, trust: splitList(trust) };
}
