import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const pending = [];

/** Runs when the present test or benchmark ends, latest first. */
export function later(dispose) {
  pending.push(dispose);
}

export async function disposeAll() {
  for (const dispose of pending.splice(0).reverse()) await dispose();
}

export function temporaryDirectory() {
  const path = mkdtempSync(join(tmpdir(), 'leyline-test-'));
  later(() => rmSync(path, { recursive: true, force: true, maxRetries: 5 }));
  return path;
}
