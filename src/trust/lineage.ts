import { LIMITS } from '../model/limits.js';
import type { Succession } from './credentials.js';

/** Which keys have succeeded which. */
export class Lineage {
  readonly #successors = new Map<string, string[]>();
  readonly #predecessors = new Map<string, string[]>();

  /**
   * False for a succession that would outgrow the limits. Two successors already prove a conflict, so more would only
   * take room. The second is let into a full line, or a thief could fill the line to keep it out.
   */
  hasRoomFor({ from, to }: Succession): boolean {
    const rivals = this.successors(from).length;
    const joining = this.family(to).length;
    if (rivals > 1) return false;
    return (rivals === 1 && joining === 1) || this.family(from).length + joining <= LIMITS.rotations;
  }

  /** Both lists are sorted, so that nothing depends on the order in which successions arrive. */
  add({ from, to }: Succession): void {
    this.#successors.set(from, [...this.successors(from), to].sort());
    this.#predecessors.set(to, [...this.predecessors(to), from].sort());
  }

  /** Forgets every succession of a key's family. */
  forget(key: string): void {
    for (const each of this.family(key)) {
      this.#successors.delete(each);
      this.#predecessors.delete(each);
    }
  }

  successors(key: string): string[] {
    return this.#successors.get(key) ?? [];
  }

  predecessors(key: string): string[] {
    return this.#predecessors.get(key) ?? [];
  }

  /** The key, then those it came from, nearest first. */
  ancestors(key: string): string[] {
    return this.#predecessors.has(key) ? this.#reach(key, (each) => this.predecessors(each)) : [key];
  }

  /** Every key that successions connect to this one. */
  family(key: string): string[] {
    return this.#reach(key, (each) => [...this.predecessors(each), ...this.successors(each)]);
  }

  /** The key that stands for this one now. At a conflict the line stops. */
  current(key: string): string {
    return this.#undisputedLine(key).at(-1)!;
  }

  /** Why a key does not stand for `origin`, which is the key itself or one that it succeeded. */
  fault(key: string, origin: string): 'rotated' | 'key-conflict' | undefined {
    const { length } = this.successors(key);
    if (length > 1 || !this.#undisputedLine(origin).includes(key)) return 'key-conflict';
    return length > 0 ? 'rotated' : undefined;
  }

  /** Keys that have signed two successors. */
  conflicts(): string[] {
    return [...this.#successors].filter(([, successors]) => successors.length > 1).map(([key]) => key);
  }

  #undisputedLine(key: string): string[] {
    if (!this.#successors.has(key)) return [key];
    return this.#reach(key, (each) => (this.successors(each).length === 1 ? this.successors(each) : []));
  }

  #reach(start: string, neighbours: (key: string) => string[]): string[] {
    const found = new Set([start]);
    for (const key of found) for (const next of neighbours(key)) found.add(next);
    return [...found];
  }
}
