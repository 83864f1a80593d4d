import { printable, printableJson } from '../../util/text.js';
import { plainTable, type Table } from './table.js';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const SPINNER_DELAY_MS = 500;
const SLOW_BYTES = 2 ** 21;
const CLEAR_LINE = '\r\x1b[K';

/** Getters, since Node takes milliseconds to set up a stream that may never be used. */
export interface Streams {
  readonly stdout: NodeJS.WriteStream;
  readonly stderr: NodeJS.WriteStream;
}

/** Results go to stdout and all else to stderr. Every text that passes through here is made safe for a terminal. */
export class Output {
  json = false;
  #spinning = false;
  #frame = 0;
  readonly #lastWrites: Record<string, Promise<void>> = {};

  constructor(private readonly streams: Streams) {}

  get isTerminal(): boolean {
    return this.streams.stdout.isTTY;
  }

  get size(): { columns: number; rows: number } {
    const { columns, rows } = this.streams.stdout;
    return { columns: columns || 80, rows: rows || 24 };
  }

  /** For text that is already safe. Resolves when the reader has taken it. */
  write(text: string): Promise<void> {
    this.#clearSpinner();
    return (this.#lastWrites.stdout = new Promise((resolve) => this.streams.stdout.write(text, () => resolve())));
  }

  lines(...lines: string[]): Promise<void> {
    return this.write(lines.map((line) => `${printable(line)}\n`).join(''));
  }

  jsonText(text: string): Promise<void> {
    if (this.isTerminal) this.before('Formatting', text.length);
    return this.write(`${printableJson(this.isTerminal ? JSON.stringify(JSON.parse(text), null, 2) : text)}\n`);
  }

  /** The value as JSON under `--json`, and otherwise whatever `forPeople` prints. */
  result(value: unknown, forPeople: () => Promise<void>): Promise<void> {
    return this.json ? this.jsonText(JSON.stringify(value)) : forPeople();
  }

  async render(table: Table): Promise<string> {
    if (this.isTerminal) return (await import('./terminal-table.js')).terminalTable(table, this.size.columns);
    const isAscii = table.rows.every((row) => row.every((cell) => !/[^ -~]/.test(cell)));
    return plainTable(table, isAscii ? undefined : (await import('./terminal-table.js')).widthOf);
  }

  /** With no rows, says `whenEmpty` on stderr instead. */
  async table(table: Table, whenEmpty: string): Promise<void> {
    if (table.rows.length === 0) return this.note(whenEmpty);
    await this.write(await this.render(table));
  }

  /** Names and values, one pair to a line. */
  facts(pairs: [name: string, value: string | undefined][]): Promise<void> {
    const present = pairs.filter(([, value]) => value !== undefined);
    const width = Math.max(...present.map(([name]) => name.length));
    return this.lines(...present.map(([name, value]) => `${name.padEnd(width)}  ${value}`));
  }

  note(...lines: string[]): void {
    if (lines.length > 0) this.writeError(lines.map((line) => `${printable(line)}\n`).join(''));
  }

  writeError(text: string): void {
    this.#clearSpinner();
    this.#lastWrites.stderr = new Promise((resolve) => this.streams.stderr.write(text, () => resolve()));
  }

  async flushed(): Promise<void> {
    await Promise.all(Object.values(this.#lastWrites));
  }

  /** Shows on a terminal that slow work is going on. */
  async during<T>(doing: string | (() => string), work: Promise<T>): Promise<T> {
    const started = process.uptime();
    const draw = (): void => {
      if (!this.streams.stderr.isTTY) return;
      this.#spin(`${typeof doing === 'string' ? doing : doing()} ${Math.floor(process.uptime() - started)}s`);
      timer = setTimeout(draw, 100);
    };
    let timer = setTimeout(draw, SPINNER_DELAY_MS);
    try {
      return await work;
    } finally {
      clearTimeout(timer);
      this.#clearSpinner();
    }
  }

  /** For work on so many bytes that leaves no turn for a timer: if they are many, it is announced before it begins. */
  before(doing: string, bytes: number): void {
    if (bytes > SLOW_BYTES) this.#spin(doing);
  }

  #spin(label: string): void {
    if (!this.streams.stderr.isTTY) return;
    this.streams.stderr.write(`${CLEAR_LINE}${SPINNER[this.#frame++ % SPINNER.length]} ${printable(label)}`);
    this.#spinning = true;
  }

  #clearSpinner(): void {
    if (this.#spinning) this.streams.stderr.write(CLEAR_LINE);
    this.#spinning = false;
  }
}
