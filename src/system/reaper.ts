import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';

/** Keeps the last whole line that it reads, and acts on it when its input ends. */
const SCRIPT = `
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit 0
kill -s TERM -- $groups
sleep 1
kill -s KILL -- $groups`;

/** A small shell that ends the given process groups when this process ends, even by `kill -9`. */
export class Reaper {
  readonly #groups = new Set<number>();
  #input?: Socket;

  add(group: number): void {
    this.#groups.add(group);
    this.#tell();
  }

  delete(group: number): void {
    this.#groups.delete(group);
    this.#tell();
  }

  close(): void {
    this.#input?.end();
    this.#input = undefined;
  }

  #tell(): void {
    if (this.#groups.size > 0 && !this.#input?.writable) this.#input = this.#start();
    this.#input?.write(`${[...this.#groups].map((group) => -group).join(' ')}\n`);
  }

  /** In a session of its own, so that a signal to this process's group does not end it first. */
  #start(): Socket | undefined {
    const shell = spawn(SCRIPT, { shell: true, detached: true, stdio: ['pipe', 'ignore', 'ignore'], cwd: '/' });
    // If it cannot start, or is killed, the next change starts another.
    shell.on('error', () => undefined).unref();
    return (shell.stdin as Socket | undefined)?.on('error', () => undefined).unref();
  }
}
