import { createHistogram } from 'node:perf_hooks';
import { Counter, Gauge, Registry } from 'prom-client';
import type { RunningNode } from '../node/running-node.js';
import { connectedKeys } from '../diagnosis/peer-reports.js';
import { REFUSALS } from '../registry/absences.js';

const DELAY_RESOLUTION_MS = 20;

// This module is loaded at the first scrape, so a node that nobody scrapes does not pay for timing its event loop.
// Node's own monitor drops the first interval after each reset, and so any stall that follows a scrape.
const delay = createHistogram();
let last = process.hrtime.bigint();
setInterval(() => {
  const before = last;
  last = process.hrtime.bigint();
  delay.record(last - before);
}, DELAY_RESOLUTION_MS).unref();

/** Every label value is one of a fixed few, never a peer's text. */
export async function scrape(node: RunningNode): Promise<{ type: string; text: string }> {
  const { registry, registrar } = node.home;
  const { replica, network } = node.peering;
  const metrics = new Registry();
  const add = (
    Kind: typeof Gauge | typeof Counter,
    name: string,
    help: string,
    value: number | Record<string, number>,
    label = '',
  ): void => {
    const metric = new Kind<string>({
      name: `leyline_${name}`,
      help,
      labelNames: label ? [label] : [],
      registers: [metrics],
    });
    if (typeof value === 'number') metric.inc(value);
    else for (const [key, each] of Object.entries(value)) metric.inc({ [label]: key }, each);
  };
  const states = { advertised: 0, starting: 0, failing: 0, drained: 0, saved: 0, standby: 0 };
  for (const registration of registrar.byId.values()) states[registrar.stateOf(registration)]++;
  const lateBy = (nanoseconds: number): number => Math.max(0, nanoseconds / 1e9 - DELAY_RESOLUTION_MS / 1e3);

  add(Gauge, 'peers', 'Connected peers.', connectedKeys(node.peers).length);
  add(Gauge, 'services', 'Services that lookups return.', registry.shown, 'origin');
  add(Gauge, 'registrations', "This node's own services.", states, 'state');
  add(Gauge, 'current', '0 while starting or cut off.', Number(node.certainty === 'current'));
  add(Gauge, 'watchers', 'Open watches.', node.watchers.size);
  add(Gauge, 'sync_in_flight', '1 while catching up with a peer.', Number(replica.isSyncing));
  add(
    Counter,
    'refusals_total',
    'Records refused.',
    Object.fromEntries(REFUSALS.map((reason) => [reason, registry.absences.refusalCounts.get(reason) ?? 0])),
    'reason',
  );
  add(Counter, 'sync_records_total', 'Records that came by sync.', replica.intake.counts, 'stage');
  add(Counter, 'sync_bytes_total', 'Bytes of sync frames.', { ...network.traffic }, 'direction');
  add(Gauge, 'connections', 'Open connections to exposed services.', node.provider.connections.total);
  add(Gauge, 'exposed_commands', 'Running commands that connections started.', node.provider.commands.total);
  add(Counter, 'connections_total', 'Connections asked for, to exposed services.', node.provider.outcomes, 'outcome');
  add(
    Counter,
    'connection_bytes_total',
    'Bytes of connections to and from other nodes.',
    network.tunnels.traffic,
    'direction',
  );
  add(Counter, 'lookups_total', 'Lookups answered, by any interface.', registry.lookups);
  add(
    Gauge,
    'event_loop_delay_seconds',
    'How late timers ran since the last scrape.',
    {
      median: lateBy(delay.percentile(50)),
      p99: lateBy(delay.percentile(99)),
      max: lateBy(delay.max),
    },
    'statistic',
  );
  add(Gauge, 'resident_memory_bytes', 'Resident memory of the process.', process.memoryUsage.rss());
  add(
    Gauge,
    'active_resources',
    'Timers, sockets and requests that are open.',
    process.getActiveResourcesInfo().length,
  );
  delay.reset();
  return { type: metrics.contentType, text: await metrics.metrics() };
}
