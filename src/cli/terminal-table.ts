import { Chalk, supportsColor } from 'chalk';
import CliTable from 'cli-table3';
import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { batches } from '../model/slices.js';
import { GAP, cellsOf, widest, type Table } from './table.js';

const NARROWEST = 10;
/** cli-table3 takes time in the square of its rows. */
const ROWS_PER_PASS = 25;
const BORDERS = [
  'top',
  'top-mid',
  'top-left',
  'top-right',
  'bottom',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left',
  'left-mid',
  'mid',
  'mid-mid',
  'right',
  'right-mid',
];
const CHARS = { ...Object.fromEntries(BORDERS.map((name) => [name, ''])), middle: ' '.repeat(GAP) };

/** Columns on screen: most CJK characters and emoji take two. */
export function widthOf(text: string): number {
  return /[^ -~]/.test(text) ? stringWidth(text) : text.length;
}

/** Takes width from the widest column that can give some, until the table fits. */
function fitted({ columns }: Table, natural: number[], room: number): number[] {
  const widths = [...natural];
  for (let excess = widths.reduce((sum, width) => sum + width + GAP, -GAP) - room; excess > 0; excess--) {
    const spare = widths.map((width, index) => (columns[index]!.fit && width > NARROWEST ? width : 0));
    const index = spare.lastIndexOf(Math.max(...spare));
    if (spare[index] === 0) break;
    widths[index]!--;
  }
  return widths;
}

export function terminalTable(table: Table, room: number): string {
  // chalk itself does not read NO_COLOR.
  const paint = new Chalk({ level: supportsColor && !process.env.NO_COLOR ? 1 : 0 });
  const cells = cellsOf(table);
  const colWidths = fitted(table, widest(cells, widthOf), room);
  const rows = cells.map((row, rowIndex) =>
    row.map((cell, index) => {
      const { fit, colour } = table.columns[index]!;
      const text = fit === 'wrap' ? wrapAnsi(cell, colWidths[index]!, { hard: true }) : cell;
      const name = rowIndex === 0 ? 'bold' : colour?.(cell);
      return name ? paint[name](text) : text;
    }),
  );
  const passes = [...batches(rows, ROWS_PER_PASS)].map((some) => {
    const drawn = new CliTable({
      chars: CHARS,
      colWidths,
      style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
    });
    drawn.push(...some);
    return `${drawn.toString().replace(/ +$/gm, '')}\n`;
  });
  return passes.join('');
}
