// An MCP server with two tools: on stdio, or over HTTP at /mcp on the loopback port that is given.
import { createServer } from 'node:http';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { z } from 'zod';

const say = (text) => ({ content: [{ type: 'text', text }] });

function calculator() {
  const server = new McpServer({ name: 'calculator', version: '1.2.3' }, { instructions: 'Does sums.' });
  const inputSchema = { a: z.number(), b: z.number() };
  server.registerTool('add', { description: 'Adds two numbers.', inputSchema }, ({ a, b }) => say(String(a + b)));
  server.registerTool('whoami', {}, () => say(process.env.LEYLINE_CALLER ?? ''));
  return server;
}

const [port] = process.argv.slice(2);
if (port) {
  const { StreamableHTTPServerTransport } = await import('@modelcontextprotocol/sdk/server/streamableHttp.js');
  createServer(async (request, response) => {
    if (request.url !== '/mcp') return response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await calculator().connect(transport);
    await transport.handleRequest(request, response);
  }).listen(Number(port), '127.0.0.1', () => console.log('listening'));
} else {
  const { StdioServerTransport } = await import('@modelcontextprotocol/sdk/server/stdio.js');
  await calculator().connect(new StdioServerTransport());
}
