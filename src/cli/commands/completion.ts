import { Argument } from 'commander';
import { subcommand, type Define } from '../command.js';

export const completion: Define = (program, session) => {
  const { out } = session;

  subcommand(program, 'completion', {
    summary: 'Print a completion script for a shell',
    details: 'It completes commands and options, and live service names, tags and labels.',
    examples: [
      'source <(leyline completion bash)',
      'leyline completion zsh > ~/.zfunc/_leyline',
      'leyline completion fish > ~/.config/fish/completions/leyline.fish',
    ],
  })
    .addArgument(new Argument('<shell>', 'which shell').choices(['bash', 'zsh', 'fish']))
    .action(async (shell: 'bash' | 'zsh' | 'fish') =>
      out.write((await import('../completion-scripts.js')).completionScript(program, shell)),
    );
};
