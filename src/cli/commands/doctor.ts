import { call } from '../../client/call.js';
import { codeOf, reportOf } from '../../util/errors.js';
import type { Finding } from '../../diagnosis/wording/findings.js';
import { subcommand, type Define } from '../command.js';

/** A file that would stop the node is a finding, not a reason for the doctor to fail. */
function asFinding(error: unknown): Finding[] {
  if (!['damaged-file', 'invalid-input', 'storage'].includes(codeOf(error) ?? '')) throw error;
  const { message, hint } = reportOf(error);
  return [{ check: 'files', ok: false, detail: message, hint: hint ?? undefined }];
}

function markOf(ok: boolean, hint: string | undefined): string {
  if (!ok) return 'FAIL';
  return hint ? 'note' : 'ok  ';
}

export const doctor: Define = (program, session) => {
  subcommand(program, 'doctor', {
    summary: 'Check files, ports, peers, clocks and trust',
    details:
      'Asks each peer whether it answers, what its clock says and whether it trusts this node. Exits 1 if any check fails; a note is no failure.',
    examples: ['leyline doctor'],
  }).action(async () => {
    const { out, target } = session;
    const findings = await out.during(
      'Checking',
      call(target, 'doctor', {}).then((reply) => reply.findings, asFinding),
    );
    const width = Math.max(...findings.map(({ check }) => check.length));
    const lines = findings.flatMap(({ check, ok, detail, hint }) => [
      `${markOf(ok, hint)}  ${check.padEnd(width)}  ${detail}`,
      ...(hint ? [`      ${hint}`] : []),
    ]);
    await out.result(findings, () => out.lines(...lines));
    if (findings.some(({ ok }) => !ok)) session.exitCode = 1;
  });
};
