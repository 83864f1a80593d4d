import * as v from 'valibot';
import { Key } from '../../model/fields.js';
import type { Service } from '../../model/service.js';
import type { Trust } from '../../trust/trust.js';
import { resolveWho } from '../../trust/who.js';
import { mapInSlices } from '../../util/slices.js';
import { quote } from '../../util/text.js';

function withKeys(service: Service, trust: Trust): Service {
  if (!service.allow) return service;
  const source = `who may call ${quote(service.name)}`;
  return { ...service, allow: [...new Set(service.allow.map((who) => resolveWho(trust, who, source)))] };
}

/** Services as they are stored: the names in `allow` are keys, and MCP servers have been asked, unless in a dry run. */
export async function prepareExposed(given: Service[], trust: Trust, dryRun = false): Promise<Service[]> {
  const services = await mapInSlices(given, (service) => withKeys(service, trust));
  for (const [index, service] of services.entries()) {
    if (dryRun || !service.expose?.mcp) continue;
    const { describedByServer } = await import('./mcp-probe.js');
    services[index] = await describedByServer(service, trust.self);
  }
  return services;
}

/** The first key that a service allows and that cannot call all the same, because the node does not trust it. */
export function firstUntrustedCaller(services: { service: Service }[], trust: Trust): string | undefined {
  const isUntrustedKey = (who: string): boolean => v.is(Key, who) && !trust.trusts(trust.lineage.current(who));
  return services.flatMap(({ service }) => service.allow ?? []).find(isUntrustedKey);
}
