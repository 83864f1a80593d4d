import type { Succession } from './credentials.js';
import { LIMITS } from '../model/limits.js';

/** Which keys have succeeded which. */
export class Lineage {
  readonly #successors = new Map<string, string[]>();
  readonly #predecessors = new Map<string, string[]>();

  /**
   * False for a succession that would close a loop or outgrow the limits. Two successors already prove a conflict, so
   * more would only take room. The second is let into a full line, or a thief could fill the line to keep it out.
   */
  hasRoomFor({ from, to }: Succession): boolean {
    const rivals = this.successors(from).length;
    const joining = this.family(to).length;
    if (rivals > 1 || this.ancestors(from).includes(to)) return false;
    return (rivals === 1 && joining === 1) || this.family(from).length + joining <= LIMITS.rotations;
  }

  add({ from, to }: Succession): void {
    this.#successors.set(from, [...this.successors(from), to]);
    this.#predecessors.set(to, [...(this.#predecessors.get(to) ?? []), from]);
  }

  successors(key: string): string[] {
    return this.#successors.get(key) ?? [];
  }

  /** The key, then those it came from, nearest first. */
  ancestors(key: string): string[] {
    return this.#reach(key, (each) => this.#predecessors.get(each) ?? []);
  }

  /** Every key that successions connect to this one. */
  family(key: string): string[] {
    return this.#reach(key, (each) => [...(this.#predecessors.get(each) ?? []), ...this.successors(each)]);
  }

  /** The key that stands for this one now. At a conflict the line stops. */
  current(key: string): string {
    const [next, rival] = this.successors(key);
    return next && !rival ? this.current(next) : key;
  }

  /** Keys that have signed two successors. */
  conflicts(): string[] {
    return [...this.#successors].filter(([, successors]) => successors.length > 1).map(([key]) => key);
  }

  #reach(start: string, neighbours: (key: string) => string[]): string[] {
    const found = new Set([start]);
    for (const key of found) for (const next of neighbours(key)) found.add(next);
    return [...found];
  }
}
