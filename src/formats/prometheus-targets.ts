import { endpointOf, formatHostPort } from '../util/address.js';
import type { Searchable } from '../model/filters.js';
import { printable } from '../util/text.js';

export interface TargetGroup {
  targets: string[];
  labels: Record<string, string>;
}

const META = '__meta_leyline_';

/**
 * A service as a Prometheus target, if its `metadata.url` has a host and port. A provider's own keys become only
 * `__meta_` labels, so it cannot choose another's job, path or parameters.
 */
export function targetOf(service: Searchable, health?: 'passing' | 'failing'): TargetGroup | undefined {
  const { id, name, providerPubkey, tags, metadata } = service;
  const endpoint = endpointOf(metadata.url);
  if (!endpoint?.port) return undefined;
  const labels: Record<string, string> = {
    service: printable(name),
    [`${META}name`]: printable(name),
    [`${META}id`]: id,
    [`${META}provider`]: providerPubkey,
    // Commas at both ends let a relabelling rule match a whole tag, so a tag's own commas must not look like those.
    [`${META}tags`]: `,${tags.map((tag) => `${printable(tag).replaceAll(',', '%2C')},`).join('')}`,
  };
  if (health) labels[`${META}health`] = health;
  if (endpoint.scheme === 'https') labels.__scheme__ = 'https';
  for (const [key, value] of Object.entries(metadata))
    labels[`${META}metadata_${key.replace(/\W/g, '_')}`] = printable(value);
  return { targets: [formatHostPort(endpoint)], labels };
}
