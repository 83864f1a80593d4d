import { LIMITS } from '../model/limits.js';
import type { Registry } from '../registry/registry.js';
import type { Publisher } from './publisher.js';

export type ClockStep = 'rewound' | 'jumped';

/** Notices when the wall clock has been stepped. Records that were refused for their dates may then be acceptable. */
export class ClockSteps {
  #lastNow: number;

  constructor(
    private readonly registry: Registry,
    private readonly publisher: Publisher,
    private readonly onStep: (step: ClockStep) => void,
  ) {
    this.#lastNow = registry.clock.now();
  }

  /** @param gap the time that has really passed since the last call. */
  tick(gap: number): void {
    const before = this.#lastNow;
    this.#lastNow = this.registry.clock.now();
    if (this.#lastNow - before - gap > LIMITS.clockSkew / 4) this.onStep('jumped');
  }

  /** A step back is taken for true once a peer's clock agrees with it. */
  compare(peerWall: number): void {
    const { clock, holdings } = this.registry;
    if (!clock.rewind(peerWall)) return;
    this.#lastNow = clock.now();
    this.publisher.redate();
    for (const holding of holdings.values()) this.registry.review(holding);
    this.onStep('rewound');
  }
}
