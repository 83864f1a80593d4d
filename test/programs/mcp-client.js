// node mcp-client.js (URL | PROGRAM ARGUMENT…): calls the tool `add` with the SDK's client, and prints the sum.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: 'test', version: '1' });
await client.connect(
  args.length > 0 ? new StdioClientTransport({ command, args }) : new StreamableHTTPClientTransport(new URL(command)),
);
const { content } = await client.callTool({ name: 'add', arguments: { a: 19, b: 23 } });
console.log(content[0].text);
await client.close();
