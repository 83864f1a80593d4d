import { once } from 'node:events';
import type { Check } from '../../../model/check.js';
import { endGroup, startGroup } from '../../../system/process-group.js';

const OUTPUT_KEPT = 200;

export async function probeCommand({ cmd }: Check, signal: AbortSignal): Promise<void> {
  const child = startGroup(cmd!, { stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  // With no descriptors to spare, the child has no streams and reports why as an error.
  for (const stream of [child.stdout, child.stderr])
    stream?.on('data', (chunk: Buffer) => (output = (output + chunk.toString()).slice(-OUTPUT_KEPT)));
  const end = (): void => void endGroup(child);
  child.once('exit', end);
  signal.addEventListener('abort', end);
  const [status, killer] = (await once(child, 'close', { signal })) as [number | null, string | null];
  if (status !== 0) throw new Error([killer ?? `exit ${status}`, output.trim()].filter(Boolean).join(': '));
}
