import { randomUUID } from 'node:crypto';
import { NodeStreamableHTTPServerTransport } from '@modelcontextprotocol/node';
import type { McpServer } from '@modelcontextprotocol/server';
import { LRUCache } from 'lru-cache';
import type { Handler } from './listen.ts';

const MAX_SESSIONS = 1000;

/** Serves the 2025 way: each MCP session has a server of its own, made by `createServer`. */
export function withSessions(createServer: () => McpServer): Handler {
  const sessions = new LRUCache<string, NodeStreamableHTTPServerTransport>({
    max: MAX_SESSIONS,
    dispose: (transport) => void transport.close(),
  });

  async function open(): Promise<NodeStreamableHTTPServerTransport> {
    const transport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await createServer().connect(transport);
    return transport;
  }

  return async (request, response) => {
    const id = request.headers['mcp-session-id'];
    const transport = typeof id === 'string' ? sessions.get(id) : await open();
    if (transport) await transport.handleRequest(request, response);
    else response.writeHead(404).end();
  };
}
