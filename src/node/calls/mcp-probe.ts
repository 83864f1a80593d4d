/** `--mcp`: asks an exposed MCP server what it is and which tools it has. */
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ReadBuffer, serializeMessage } from '@modelcontextprotocol/sdk/shared/stdio.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import { ListToolsResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { withMcpFacts, type McpFacts } from '../../formats/mcp-facts.js';
import { LIMITS } from '../../model/limits.js';
import { readService, type Service } from '../../model/service.js';
import { Reaper } from '../../system/reaper.js';
import { CallError } from '../../tunnel/errors.js';
import { SECOND, formatDuration } from '../../util/duration.js';
import { LeylineError, messageOf } from '../../util/errors.js';
import { printable, quote } from '../../util/text.js';
import { Command } from './command.js';

/** A server that is run by `npx` or `uvx` may first have to be fetched. */
const DEADLINE = 60 * SECOND;
const USUAL_PATH = '/mcp';

type Answers = Omit<McpFacts, 'transport' | 'path'>;

async function ask(transport: Transport): Promise<Answers> {
  const client = new Client({ name: 'leyline', version: LEYLINE_VERSION });
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(`no answer in ${formatDuration(DEADLINE)}`), DEADLINE);
  const { signal } = deadline;
  try {
    await client.connect(transport, { signal });
    const tools: McpFacts['tools'] = [];
    let cursor: string | undefined;
    for (let page = 0; client.getServerCapabilities()?.tools && page < LIMITS.tags; page++) {
      // Not `listTools`, which would compile every schema that the server sends.
      const result = await client.request({ method: 'tools/list', params: { cursor } }, ListToolsResultSchema, {
        signal,
      });
      tools.push(...result.tools.slice(0, LIMITS.tags));
      cursor = result.nextCursor;
      if (!cursor || tools.length >= LIMITS.tags) break;
    }
    const { description, title, version } = client.getServerVersion() ?? {};
    return { description: description ?? client.getInstructions() ?? title, version, tools };
  } finally {
    clearTimeout(timer);
    await client.close();
  }
}

/** The SDK's own would start the command outside the process group and the environment that callers' commands get. */
function transportOver(command: Command): Transport {
  const lines = new ReadBuffer();
  const transport: Transport = {
    start: async () => void command.on('data', receive).once('close', () => transport.onclose?.()),
    send: async (message) => void command.write(serializeMessage(message)),
    close: async () => void command.destroy(),
  };
  function receive(chunk: Buffer): void {
    try {
      lines.append(chunk);
      for (let message = lines.readMessage(); message; message = lines.readMessage()) transport.onmessage?.(message);
    } catch {
      command.destroy(new Error('it wrote something other than MCP messages to stdout'));
    }
  }
  return transport;
}

async function askCommand(cmd: string, self: string): Promise<McpFacts> {
  const reaper = new Reaper();
  const command = await Command.start(cmd, self, reaper);
  const closed = new Promise((resolve) => command.on('error', () => undefined).once('close', resolve));
  try {
    return { ...(await ask(transportOver(command))), transport: 'stdio' };
  } catch (error) {
    const isItsOwnExit = command.errored instanceof CallError;
    throw isItsOwnExit ? new Error(command.failure) : (command.errored ?? error);
  } finally {
    command.destroy();
    await closed;
    reaper.close();
  }
}

async function askAddress(address: string, path = USUAL_PATH): Promise<McpFacts> {
  const url = new URL(`http://${address}`);
  url.pathname = path;
  // A redirect could lead this node anywhere.
  const transport = new StreamableHTTPClientTransport(url, {
    fetch: (to, init) => fetch(to, { ...init, redirect: 'error' }),
  });
  return { ...(await ask(transport)), transport: 'streamable-http', path: url.pathname };
}

/** The service, with what its server says of itself added. */
export async function describedByServer(service: Service, self: string): Promise<Service> {
  const { cmd, tcp } = service.expose!;
  const facts = await (cmd ? askCommand(cmd, self) : askAddress(tcp!, service.metadata.path)).catch(
    (error: unknown) => {
      const cause = printable(messageOf((error as Error | undefined)?.cause ?? error).slice(0, 300));
      const hint = cmd
        ? "The command runs in the node's working directory and environment."
        : `Start the server first. If its path is not ${USUAL_PATH}, give --meta path=PATH.`;
      throw new LeylineError('failed', `the MCP server of ${quote(service.name)} did not answer: ${cause}`, hint);
    },
  );
  return readService(withMcpFacts(service, facts), `the MCP server of ${quote(service.name)}`);
}
