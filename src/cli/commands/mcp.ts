import { discover } from '../../client/lookups.js';
import { subcommand, type Define } from '../command.js';
import { shortLivedOptions, withShortLivedOptions, type LookupOptions } from '../filter-options.js';

export const mcp: Define = (program, session) => {
  const command = subcommand(program, 'mcp', {
    summary: 'Let an AI agent search for services, over MCP',
    details:
      'A read-only Model Context Protocol server on stdin and stdout, with the tools search_services and get_service.',
    examples: ['leyline mcp'],
  });
  withShortLivedOptions(command).action(async (options: LookupOptions) => {
    const { serveMcp } = await import('../../mcp/server.js');
    await serveMcp(
      (query) => discover({ ...session.target, ...shortLivedOptions(options) }, { query }),
      LEYLINE_VERSION,
    );
  });
};
