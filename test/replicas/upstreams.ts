import { randomUUID } from 'node:crypto';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { McpServer as LegacyServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { acceptedContent, createMcpHandler, inputRequired, McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { listen } from '../../src/demo/servers/listen.ts';
import type { Era } from '../support/clients.ts';

const PLAIN_TOOLS = ['add', 'begin', 'checkout', 'pay', 'look', 'report'];
const QUESTION = { message: 'Name?', requestedSchema: { type: 'object', properties: { name: { type: 'string' } } } };
const say = (text: unknown) => ({ content: [{ type: 'text', text: `${text}` }] });

/** An SDK server of either era that records its calls. One with the argument `hold` waits for `release(hold)`. */
export async function startUpstream(era: Era) {
  const calls: { tool: string; args: Record<string, unknown>; signal: AbortSignal }[] = [];
  const holds = new Map<unknown, () => void>();

  function addTools(server, signalOf, ask) {
    const inputSchema = z.looseObject({});
    for (const tool of PLAIN_TOOLS) {
      server.registerTool(tool, { inputSchema }, async (args, context) => {
        calls.push({ tool, args, signal: signalOf(context) });
        if (args.hold) await new Promise<void>((resolve) => holds.set(args.hold, resolve));
        return { ...say(JSON.stringify(args)), isError: args.fails };
      });
    }
    let count = 0;
    server.registerTool('count', { inputSchema }, () => say(++count));
    server.registerTool('ask', { inputSchema }, (_args, context) => ask(context));
    return server;
  }

  function modern() {
    const ask = ({ mcpReq }) => {
      const answer = acceptedContent(mcpReq.inputResponses, 'who');
      return answer ? say(answer.name) : inputRequired({ inputRequests: { who: inputRequired.elicit(QUESTION) } });
    };
    const create = () => addTools(new McpServer({ name: 'modern', version: '1' }), ({ mcpReq }) => mcpReq.signal, ask);
    return toNodeHandler(createMcpHandler(create));
  }

  function legacy() {
    const sessions = new Map();
    return async (request, response) => {
      const id = request.headers['mcp-session-id'];
      if (id) return sessions.get(id).handleRequest(request, response);
      const transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (made) => void sessions.set(made, transport),
      });
      const server = new LegacyServer({ name: 'legacy', version: '1' });
      const ask = async ({ requestId }) =>
        say((await server.server.elicitInput(QUESTION, { relatedRequestId: requestId })).content?.name);
      await addTools(server, ({ signal }) => signal, ask).connect(transport);
      await transport.handleRequest(request, response);
    };
  }

  return {
    ...(await listen(era === '2025' ? legacy() : modern())),
    /** The calls of `tool` that had this `hold` or `tag`. */
    got: (tool: string, label: string) =>
      calls.filter((call) => call.tool === tool && [call.args.hold, call.args.tag].includes(label)),
    release: (hold: string) => holds.get(hold)?.(),
  };
}

export type Upstream = Awaited<ReturnType<typeof startUpstream>>;
