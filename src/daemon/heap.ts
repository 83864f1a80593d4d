import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const GROWTH_PERCENT = 25;
/** Twice what V8 lets dead buffers come to between two collections of young objects. */
const ROOM_FOR_BUFFERS = 64 * 1024 * 1024;
const BUFFER_POOL_BYTES = 8 * 1024;
const RELAXED_MS = 5000;

/**
 * By default V8 lets garbage grow to several times the live heap on a host with memory to spare. A node sits beside
 * the services that it advertises, so it gives up a little speed to stay small. The flags are read at each collection.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString(`--heap-growing-percent=${GROWTH_PERCENT}`);
  // Each service is a buffer, and to look over them all within a collection's pause makes that a quarter longer.
  setFlagsFromString('--concurrent-array-buffer-sweeping');
  // So few young objects are collected before other threads have woken to help.
  setFlagsFromString('--no-parallel-scavenge');
  // A small buffer that lives long, as in libp2p's peer store, keeps all of its pool alive. Node's own is 64 KiB.
  Buffer.poolSize = BUFFER_POOL_BYTES;
}

let isRelaxed = false;

/**
 * Makes room for a few seconds. The buffers of busy calls count against a small heap's limit, which would set off a
 * full collection every few megabytes and halve their speed.
 */
export function relaxHeap(): void {
  if (isRelaxed) return;
  isRelaxed = true;
  keepHeapSmall();
  const percent = Math.ceil((100 * ROOM_FOR_BUFFERS) / getHeapStatistics().used_heap_size);
  setFlagsFromString(`--heap-growing-percent=${Math.max(percent, GROWTH_PERCENT)}`);
  // Otherwise dead buffers go on counting against the heap until another thread has had a turn to free them.
  setFlagsFromString('--no-concurrent-array-buffer-sweeping');
  setTimeout(() => {
    isRelaxed = false;
    keepHeapSmall();
  }, RELAXED_MS).unref();
}
