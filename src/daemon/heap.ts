import { setFlagsFromString } from 'node:v8';

/**
 * By default V8 lets garbage grow to several times the live heap on a host with memory to spare. A node sits beside
 * the services that it advertises, so it gives up a little speed to stay small. Both flags are read at each collection.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=25');
}

/** Calls make much garbage that lives only moments. With the young heap kept small, collecting it halves their speed. */
export function letYoungHeapGrow(): void {
  setFlagsFromString('--semi-space-growth-factor=2');
}
