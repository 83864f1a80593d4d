import { call } from '../../client/call.js';
import type { Define } from '../command.js';

/** What the completion scripts run, for the values that only a node knows. */
export const complete: Define = (program, session) => {
  program
    .command('__complete <kind> [prefix]', { hidden: true })
    .action(async (kind: string, prefix = '') =>
      session.out.lines(...(await call(session.target, 'complete', { kind, prefix })).words),
    );
};
