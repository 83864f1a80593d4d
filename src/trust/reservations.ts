import { tagTest } from '../model/tags.js';
import { compareText, dnsLabel, fold, withoutAccents } from '../util/text.js';
import { latest, type StatementOf } from './credentials.js';

export type Reservation = StatementOf<'reservation'>;

export const MOST_RESERVATIONS = 1024;
const NAMES_REMEMBERED = 100_000;

/** A name with no Latin letter or digit has no DNS label. */
const spellingOf = (name: string): string => dnsLabel(name) || fold(name);

/** The one spelling of a name or pattern under which it is reserved: that of DNS, where that loses no letters. */
export function reservedForm(pattern: string): string {
  if (!pattern.includes('*')) return spellingOf(pattern);
  const plain = withoutAccents(pattern);
  if (!/^[ -~]*$/.test(plain)) return fold(pattern);
  return fold(plain)
    .replace(/[^a-z0-9*-]+/g, '-')
    .replace(/^-+|-+$/g, '');
}

const fixedLength = ({ name }: Reservation): number => name.replaceAll('*', '').length;

/** The names that one fleet has reserved. */
export class Reservations {
  /** Those in force, by name. */
  readonly list: Reservation[];
  /** Differs whenever the list does. */
  readonly print: string;
  /** Every `WHO` for which a name is reserved. */
  readonly holders: ReadonlySet<string>;
  readonly #whole = new Map<string, Reservation>();
  readonly #patterns: [Reservation, (name: string) => boolean][];
  readonly #byServiceName = new Map<string, Reservation | undefined>();

  constructor(statements: Reservation[]) {
    const byName = new Map<string, Reservation>();
    for (const each of statements) byName.set(each.name, latest([byName.get(each.name) ?? each, each])!);
    this.list = [...byName.values()]
      .filter((each) => each.for.length > 0)
      .sort((a, b) => compareText(a.name, b.name))
      .slice(0, MOST_RESERVATIONS);
    this.holders = new Set(this.list.flatMap((each) => each.for));
    const sum = this.list.reduce((total, { signature }) => total + Number.parseInt(signature.slice(0, 10), 16), 0);
    this.print = String(sum);
    for (const each of this.list) this.#whole.set(each.name, each);
    this.#patterns = this.list
      .filter(({ name }) => name.includes('*'))
      .sort((a, b) => fixedLength(b) - fixedLength(a))
      .map((each) => [each, tagTest(each.name)]);
  }

  /** The one that decides for a service's name: that of the whole name, else the longest pattern. */
  governing(name: string): Reservation | undefined {
    if (this.#byServiceName.has(name)) return this.#byServiceName.get(name);
    const [label, folded] = [spellingOf(name), fold(name)];
    const whole = label.includes('*') ? undefined : this.#whole.get(label);
    const found = whole ?? this.#patterns.find(([, covers]) => covers(label) || covers(folded))?.[0];
    if (this.#byServiceName.size >= NAMES_REMEMBERED) this.#byServiceName.clear();
    this.#byServiceName.set(name, found);
    return found;
  }
}
