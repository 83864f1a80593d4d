import { getHeapStatistics } from 'node:v8';
import { LIMITS } from '../model/limits.js';

/** The rest is for garbage, and for all else that a node does. */
const SHARE_OF_HEAP = 0.5;

/** The heap that all providers' records share. */
export class MemoryBudget {
  #used = 0;

  constructor(private readonly total = SHARE_OF_HEAP * getHeapStatistics().heap_size_limit) {}

  charge(bytes: number): void {
    this.#used += bytes;
  }

  /** A provider may take as much as it leaves free, so that a few large ones can never shut out the small. */
  allowanceOf(taken: number): number {
    return Math.min(LIMITS.providerMemory, (this.total - this.#used + taken) / 2);
  }
}
