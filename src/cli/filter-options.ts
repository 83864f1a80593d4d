import { Option, type Command } from 'commander';
import type { ShortLivedOptions } from '../client/target.js';
import { FILTER_LIST, type Filter } from '../model/filters.js';
import { splitList } from '../util/arguments.js';
import { repeatable } from './command.js';

export interface LookupOptions {
  peer?: string[];
  mdns: boolean;
  trust?: string[];
}

function optionFor({ option, form, placeholder, help }: Filter<unknown>): Option {
  const made = new Option(placeholder ? `--${option} <${placeholder}>` : `--${option}`, help);
  return form === 'list' || form === 'pairs' ? made.argParser(repeatable) : made;
}

/** @param without the fields of the filters that make no sense for this command. */
export function withFilters(command: Command, ...without: string[]): Command {
  command.optionsGroup('Filters:');
  for (const [field, filter] of FILTER_LIST) if (!without.includes(field)) command.addOption(optionFor(filter));
  return command.optionsGroup('Options:');
}

/** The filters among a command's options, as they would stand in a URL. */
export function typedFilters(options: object): URLSearchParams {
  const typed = new URLSearchParams();
  for (const [, filter] of FILTER_LIST) {
    const given = (options as Record<string, string[] | string | true | undefined>)[optionFor(filter).attributeName()];
    for (const value of [given ?? []].flat()) typed.append(filter.option, String(value));
  }
  return typed;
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
