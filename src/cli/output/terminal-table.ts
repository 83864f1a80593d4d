import { Chalk, supportsColor } from 'chalk';
import CliTable from 'cli-table3';
import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { GAP, aligned, cellsOf, widest, type Column, type Table } from './table.js';

const NARROWEST = 10;
/** A column that gives way last counts as this wide, so the others are cut down to it first. */
const LAST_AS = 14;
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
const STYLE = { head: [], border: [], 'padding-left': 0, 'padding-right': 0 };

/** Whether each character takes one column. */
const isNarrow = (text: string): boolean => !/[^ -~…]/.test(text);

/** Columns on screen: most CJK characters and emoji take two. */
export function widthOf(text: string): number {
  return isNarrow(text) ? text.length : stringWidth(text);
}

const totalOf = (widths: number[]): number => widths.reduce((sum, width) => sum + width + GAP, -GAP);

/** Takes width from the widest column that can give some, until the table fits. */
function fitted(columns: Column[], natural: number[], room: number): number[] {
  const widths = [...natural];
  for (let excess = totalOf(widths) - room; excess > 0; excess--) {
    const spare = columns.map(({ fit, last }, index) => {
      if (!fit || widths[index]! <= NARROWEST) return 0;
      return last ? LAST_AS : widths[index]!;
    });
    const index = spare.lastIndexOf(Math.max(...spare));
    if (spare[index] === 0) break;
    widths[index]!--;
  }
  return widths;
}

export function terminalTable(table: Table, room: number): string {
  // chalk itself does not read NO_COLOR.
  const paint = new Chalk({ level: supportsColor && !process.env.NO_COLOR ? 1 : 0 });
  const allCells = cellsOf(table);
  const natural = widest(allCells, widthOf);
  const isCrowded = totalOf(natural) > room;
  const stays = (_: unknown, index: number): boolean => !isCrowded || table.columns[index]!.fit !== 'drop';
  const columns = table.columns.filter(stays);
  const cells = allCells.map((row) => row.filter(stays));
  const colWidths = fitted(columns, natural.filter(stays), room);
  const wraps = (index: number): boolean => columns[index]!.fit === 'wrap';
  const lines = cells.map((row, rowIndex) => {
    const painted = (text: string, index: number): string => {
      const name = rowIndex === 0 ? 'bold' : columns[index]!.colour?.(row[index]!);
      return name ? paint[name](text) : text;
    };
    const cut = row.map((cell, index) => {
      const width = colWidths[index]!;
      return cell.length > width && !wraps(index) && isNarrow(cell) ? `${cell.slice(0, width - 1)}…` : cell;
    });
    // cli-table3 takes a fifth of a millisecond a row, so it gets only those that wrap or have wide characters to cut.
    if (cut.every((cell, index) => widthOf(cell) <= colWidths[index]!))
      return aligned(cut, colWidths, widthOf, painted);
    const drawn = new CliTable({ chars: CHARS, colWidths, style: STYLE });
    drawn.push(
      row.map((cell, index) => painted(wraps(index) ? wrapAnsi(cell, colWidths[index]!, { hard: true }) : cell, index)),
    );
    return `${drawn.toString().replace(/ +$/gm, '')}\n`;
  });
  return lines.join('');
}
