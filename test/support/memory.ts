import { readFileSync } from 'node:fs';

/** The most memory that a home's node has had resident. */
export const peakMiB = ({ status }) =>
  Math.round(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${status.pid}/status`, 'utf8'))[1] / 1024);
