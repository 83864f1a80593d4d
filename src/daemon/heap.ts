import { setFlagsFromString } from 'node:v8';

/**
 * By default V8 lets garbage grow to several times the live heap on a host with memory to spare. A node sits beside
 * the services that it advertises, so it gives up a little speed to stay small. Both flags are read at each collection.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=25');
}

const RELAXED_MS = 5000;
let relaxed: NodeJS.Timeout | undefined;

/**
 * Gives V8 its defaults back for a few seconds. The buffers of busy calls count against a small heap's limit, which
 * would set off a full collection every few megabytes and halve their speed.
 */
export function relaxHeap(): void {
  if (relaxed) return void relaxed.refresh();
  setFlagsFromString('--semi-space-growth-factor=2');
  setFlagsFromString('--heap-growing-percent=0');
  relaxed = setTimeout(() => {
    relaxed = undefined;
    keepHeapSmall();
  }, RELAXED_MS).unref();
}
