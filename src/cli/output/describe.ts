/** How values are put into words for people. */
import type { Waiting } from '../../operations/services.js';
import type { Delivery } from '../../node/delivery.js';
import { formatDuration } from '../../util/duration.js';
import { expiryOf } from '../../model/limits.js';
import { plural, printable, shortKey } from '../../util/text.js';
import type { PublicIdentity, ServiceDescriptor } from '../../model/types.js';
import type { AllowTerms } from '../../node/fleet/trust-list.js';
import type { Output } from './output.js';
import type { Table } from './table.js';

export type Labels = Record<string, string | undefined>;

/** Relative on a terminal, exact in a pipe. */
export function when(out: Output, time: number | undefined): string {
  if (time === undefined) return '';
  if (!out.isTerminal) return new Date(time).toISOString().replace(/\.\d+/, '');
  const ahead = time - Date.now();
  if (Math.abs(ahead) < 1000) return 'now';
  return ahead > 0 ? `in ${formatDuration(ahead)}` : `${formatDuration(-ahead)} ago`;
}

/** By label on a terminal, or else by the start of the key. Whole in a pipe. */
export function who(out: Output, key: string, label?: string): string {
  return out.isTerminal ? (label ?? shortKey(key)) : key;
}

/** For a pipe, where the other columns have keys: the labels come last, so that no column moves. */
export function withLabels({ columns, rows }: Table, labels: (string | undefined)[]): Table {
  return { columns: [...columns, { title: 'LABEL' }], rows: rows.map((row, index) => [...row, labels[index] ?? '']) };
}

/** The terms of an allow or a membership, in brackets after a space. */
export function terms(out: Output, { label, issuer, tags, expiresAt }: AllowTerms): string {
  const given = [
    label,
    issuer && 'and its members',
    tags && `tags ${tags.join()}`,
    expiresAt && `expires ${when(out, expiresAt)}`,
  ].filter(Boolean);
  return given.length > 0 ? ` (${given.join(', ')})` : '';
}

export function printIdentity(out: Output, { publicKey, peerId, fingerprint }: PublicIdentity): Promise<void> {
  return out.result({ publicKey, peerId, fingerprint }, () =>
    out.facts([
      ['Public key', publicKey],
      ['Peer ID', peerId],
      ['Fingerprint', fingerprint],
    ]),
  );
}

/** Says which services can be called, if any can. The column is its own, so no text of a provider's can pose as it. */
function withExposure({ columns, rows }: Table, services: ServiceDescriptor[]): Table {
  const marks = services.map(({ exposed }) => (exposed === true ? 'yes' : ''));
  if (!marks.includes('yes')) return { columns, rows };
  return {
    columns: [...columns, { title: 'CONNECT', colour: () => 'green' }],
    rows: rows.map((row, index) => [...row, marks[index]!]),
  };
}

/** A wide terminal, or a pipe, has room for more columns. A watch hears of no renewals, so it cannot show expiry. */
export function serviceTable(
  out: Output,
  services: ServiceDescriptor[],
  labels: Labels,
  { expiry = true } = {},
): Table {
  const table: Table = {
    columns: [
      { title: 'NAME', fit: 'cut', colour: () => 'cyan' },
      { title: 'TAGS', fit: 'cut' },
      { title: 'URL', fit: 'cut', last: true },
      { title: 'PROVIDER', fit: 'cut' },
      { title: 'EXPIRES', fit: 'drop', colour: () => 'dim' },
      { title: 'ID', colour: () => 'dim' },
      { title: 'DESCRIPTION', fit: 'cut' },
    ],
    rows: services.map(({ name, tags, metadata, providerPubkey: key, advertisedAt, ttl, id, description }) => [
      name,
      tags.join(),
      metadata.url ?? '',
      who(out, key, labels[key]),
      expiry ? when(out, expiryOf({ advertisedAt, ttl })) : '',
      id,
      description,
    ]),
  };
  if (!out.isTerminal) {
    const providers = services.map(({ providerPubkey }) => labels[providerPubkey]);
    return withExposure(withLabels(table, providers), services);
  }
  const shown = table.columns.map(
    (_, index) => (index < 5 || out.size.columns >= 150) && table.rows.some((row) => row[index]),
  );
  const isShown = (_: unknown, index: number): boolean => shown[index]!;
  const fitted = { columns: table.columns.filter(isShown), rows: table.rows.map((row) => row.filter(isShown)) };
  return services.length > 0 ? withExposure(fitted, services) : table;
}

/** Says how far a change has gone. */
export function deliveryNotes(delivery: Delivery | undefined, offline: string): string[] {
  if (!delivery) return [offline];
  const { peers, acknowledged, unconfirmed = 0, refusals, heldBack = [] } = delivery;
  const reasons = [
    ...new Set(refusals.map(({ reason }) => (reason === 'untrusted' ? 'this node is not allowed there' : reason))),
  ];
  const others = peers - unconfirmed;
  const refused = refusals.length > 0 ? ` ${refusals.length} refused: ${reasons.join(', ')}.` : '';
  return [
    ...heldBack.map((each) => `Not delivered: ${each}`),
    ...(unconfirmed ? [`Sent to ${plural(unconfirmed, 'peer')} whose protocol does not say whether it arrived.`] : []),
    ...(peers === 0 ? ['No peers are connected.'] : []),
    ...(others > 0 ? [`Acknowledged by ${acknowledged} of ${plural(others, 'peer')}.${refused}`] : []),
  ];
}

export function waitingNote({ name, state, detail }: Waiting): string {
  const reasons: Partial<Record<Waiting['state'], string>> = {
    drained: 'it is drained',
    starting: 'its check has yet to pass',
    standby: 'another node was running with this key first. Give this one its own with "leyline keys gen --force"',
  };
  return `${name} is not advertised${state === 'drained' ? '' : ' yet'}: ${reasons[state] ?? detail}.`;
}

/** Reports on services that a command has just changed. */
export async function printChanged(
  out: Output,
  done: string,
  { items, delivery }: { items: string[]; delivery?: Delivery },
): Promise<void> {
  const line = (text: string): string => {
    const { name, id } = JSON.parse(text) as ServiceDescriptor;
    return `${printable(`${done} ${name} (${id})`)}\n`;
  };
  await (out.json ? out.jsonText(`[${items.join()}]`) : out.write(items.map(line).join('')));
  out.note(
    ...deliveryNotes(
      delivery,
      'No node is running. The change is saved, and peers hear of it at the next "serve" or --peer.',
    ),
  );
}
