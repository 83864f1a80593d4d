import { printable } from '../../util/text.js';

export type Colour = 'green' | 'yellow' | 'red' | 'cyan' | 'dim';

export interface Column {
  title: string;
  /** What gives way on a narrow terminal: the text is cut short or runs on to more lines, or the column goes first. */
  fit?: 'cut' | 'wrap' | 'drop';
  /** It gives way only once the others are narrow. */
  last?: boolean;
  colour?: (cell: string) => Colour | undefined;
}

export interface Table {
  columns: Column[];
  rows: string[][];
}

export const GAP = 2;

/** The cells as they are shown, under their titles. A column with nothing in it is still shown, so scripts can count. */
export function cellsOf({ columns, rows }: Table): string[][] {
  return [columns.map(({ title }) => title), ...rows.map((row) => row.map((cell) => printable(cell) || '-'))];
}

export function widest(cells: string[][], widthOf: (text: string) => number): number[] {
  return cells[0]!.map((_, index) => cells.reduce((most, row) => Math.max(most, widthOf(row[index]!)), 0));
}

/** One line, from cells that fit their columns. `dress` may add what takes no room, such as colour. */
export function aligned(
  row: string[],
  widths: number[],
  widthOf: (text: string) => number,
  dress: (cell: string, index: number) => string = (cell) => cell,
): string {
  const padding = (cell: string, index: number): string =>
    index < widths.length - 1 ? ' '.repeat(widths[index]! - widthOf(cell) + GAP) : '';
  return `${row.map((cell, index) => dress(cell, index) + padding(cell, index)).join('')}\n`;
}

/** For a pipe: aligned, with nothing cut and no colour. */
export function plainTable(table: Table, widthOf: (text: string) => number = ({ length }) => length): string {
  const cells = cellsOf(table);
  const widths = widest(cells, widthOf);
  return cells.map((row) => aligned(row, widths, widthOf)).join('');
}
