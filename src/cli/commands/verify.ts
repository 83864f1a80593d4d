import { subcommand, type Define } from '../command.js';

export const verify: Define = (program, session) => {
  subcommand(program, 'verify [file]', {
    summary: 'Check the signatures of descriptors, offline',
    details:
      'Reads JSON from a file or stdin, and exits 1 if any descriptor is not what its provider signed. It consults neither the clock nor the trust list.',
    examples: ['leyline discover --json | leyline verify', 'leyline verify services.json'],
  }).action(async (file: string = '-') => {
    const { out } = session;
    const [{ readInput }, { verifyFile }] = await Promise.all([
      import('../input.js'),
      import('../../formats/descriptor-file.js'),
    ]);
    const { bytes, source } = await readInput(file);
    let progress = 'Verifying';
    out.before(progress, bytes.length);
    const verdicts = await out.during(
      () => progress,
      verifyFile(bytes, source, (done, total) => (progress = `Verified ${done} of ${total}`)),
    );
    const rows = verdicts.map(({ id, reason }) => [id ?? '', reason ?? 'valid']);
    await out.result(verdicts, () =>
      out.table(
        {
          columns: [
            { title: 'ID', fit: 'cut' },
            { title: 'RESULT', colour: (cell) => (cell === 'valid' ? 'green' : 'red') },
          ],
          rows,
        },
        'There are no descriptors to check.',
      ),
    );
    if (verdicts.some(({ valid }) => !valid)) session.exitCode = 1;
  });
};
