/** Commands that the node starts, each in a process group of its own so that all that it started can be ended. */
import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/**
 * As PID 1, in a container, this process inherits every orphan, and Node reaps only children that it started. So there
 * a command must leave no orphans: its shell collects its background jobs, and a group is ended from its leaves up.
 */
const INHERITS_ORPHANS = process.pid === 1;
const COLLECT_JOBS = `trap 'trap "" TERM; kill 0; wait' EXIT\n`;
const MOST_GENERATIONS = 20;
const REAPING_MS = 20;

/** Text runs in a shell, and a list is a program and its arguments. Neither is given the node's secrets. */
export function startGroup(command: string | string[], { env, ...options }: SpawnOptions): ChildProcess {
  const [program = '', ...args] = Array.isArray(command)
    ? command
    : ['/bin/sh', '-c', INHERITS_ORPHANS ? COLLECT_JOBS + command : command];
  return spawn(program, args, {
    ...options,
    detached: true,
    env: { ...process.env, LEYLINE_KEY: undefined, LEYLINE_PASS: undefined, ...env },
  });
}

/** Returns false if it has already ended, or has become another user's. Signal 0 only asks that. */
function kill(target: number, signal: NodeJS.Signals | 0 = 'SIGKILL'): boolean {
  try {
    return process.kill(target, signal);
  } catch {
    return false;
  }
}

/** The fields are those of proc_pid_stat(5). */
function statusOf(pid: string): { pid: number; parent: number; group: number }[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    const [, parent, group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return [{ pid: Number(pid), parent: Number(parent), group: Number(group) }];
  } catch {
    return [];
  }
}

async function endFromLeaves(group: number): Promise<void> {
  // Any other /proc is that of an outer namespace, whose numbers mean other processes.
  if (readlinkSync('/proc/self') !== '1') return;
  for (let generation = 0; generation < MOST_GENERATIONS; generation++) {
    const members = readdirSync('/proc')
      .filter((name) => /^\d+$/.test(name))
      .flatMap(statusOf)
      .filter((each) => each.group === group);
    if (members.length === 0) return;
    for (const { pid } of members) if (!members.some(({ parent }) => parent === pid)) kill(pid);
    await sleep(REAPING_MS);
  }
}

/** Resolves once the command and all that it started have ended, or after `patience`. */
export async function askGroupToEnd({ pid }: ChildProcess, patience: number): Promise<void> {
  if (!pid) return;
  kill(-pid, 'SIGTERM');
  const deadline = performance.now() + patience;
  while (kill(-pid, 0) && performance.now() < deadline) await sleep(REAPING_MS);
}

/** Kills a command from `startGroup`, and whatever it started. */
export async function endGroup({ pid }: ChildProcess): Promise<void> {
  if (!pid) return;
  if (INHERITS_ORPHANS) await endFromLeaves(pid).catch(() => undefined);
  kill(-pid);
}
