import { execFileSync } from 'node:child_process';
import { Process } from '../../test/support/cli.js';
import { eventually } from '../../test/support/wait.js';

const hostOf = (index) => `127.0.0.${index + 1}`;
const rpc = (index) => `-rpc-addr=${hostOf(index)}:7373`;
const serf = async (...args) => (await new Process(['serf', ...args]).done).stdout;

/** Serf has no services. A member's tag stands in for one, and an agent's log says when it has heard of a change. */
export const serfContender = {
  title: 'Serf',
  program: 'serf',
  version: () => `Serf ${execFileSync('serf', ['version'], { encoding: 'utf8' }).split('\n')[0].replace('Serf ', '')}`,

  async prepare(size) {
    const processes = [];
    const alive = async (index, ...filters) =>
      (await serf('members', rpc(index), '-status=alive', ...filters)).split('\n').length - 1;
    return {
      pid: (index) => processes[index].child.pid,
      process: (index) => processes[index],
      async startNode(index) {
        const joining = index > 0 ? [`-retry-join=${hostOf(0)}`, '-retry-interval=1s'] : [];
        if (index > 0) await eventually(() => processes[0].stdout.includes('EventMemberJoin'), 60_000, 1);
        processes[index] = new Process([
          'serf',
          'agent',
          '-profile=local',
          `-node=node-${index}`,
          `-bind=${hostOf(index)}`,
          rpc(index),
          `-tag=first=${index === 1}`,
          ...joining,
        ]);
        await processes[index].until(({ stdout }) => stdout.includes('EventMemberJoin'));
      },
      firstLookup: () => eventually(async () => (await alive(2, '-tag', 'first=true')) === 1, 60_000, 5),
      formed: () =>
        Promise.all(processes.map((_, index) => eventually(async () => (await alive(index)) === size, 120_000, 200))),
      register: (index, name) => serf('tags', rpc(index), '-set', `service=${name}`),
      async expect(index, type) {
        const from = processes[index].stdout.length;
        const event = type === 'added' ? /EventMemberUpdate: node-1\b/ : /EventMember(Failed|Leave): node-1\b/;
        return { seen: processes[index].until(({ stdout }) => event.test(stdout.slice(from))) };
      },
      bulk: {},
      lookups: async () => ({ command: ['serf', 'members', rpc(2), '-tag', 'first=true'] }),
    };
  },
};
