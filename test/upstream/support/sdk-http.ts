import { randomUUID } from 'node:crypto';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { InMemoryEventStore } from '@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { legacyServer, modernServer } from './sdk-servers.mjs';

export function modern({ make = modernServer, ...options } = {}) {
  const seen = { cancelled: 0, extraTools: [] };
  const mcp = createMcpHandler(() => make(seen), options);
  return Object.assign(toNodeHandler(mcp), { seen, notify: mcp.notify });
}

export function withSessions({ resumable = false, make = legacyServer } = {}) {
  const seen = { cancelled: 0 };
  const sessions = new Map();
  async function handler(request, response) {
    const id = request.headers['mcp-session-id'];
    if (id) return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (made) => void sessions.set(made, transport),
      onsessionclosed: (ended) => void sessions.delete(ended),
      ...(resumable && { eventStore: new InMemoryEventStore(), retryInterval: 50 }),
    });
    await (await make(seen)).connect(transport);
    await transport.handleRequest(request, response);
  }
  return Object.assign(handler, { sessions });
}

export function stateless() {
  const seen = { cancelled: 0 };
  return async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    response.on('close', () => transport.close());
    await (await legacyServer(seen)).connect(transport);
    await transport.handleRequest(request, response);
  };
}

export function oldSse({ make = legacyServer } = {}) {
  const seen = { cancelled: 0 };
  const sessions = new Map();
  return async (request, response) => {
    const id = new URL(request.url, 'http://x').searchParams.get('sessionId');
    if (request.method === 'POST') {
      return sessions.get(id)?.handlePostMessage(request, response) ?? response.writeHead(404).end();
    }
    const transport = new SSEServerTransport('/messages', response);
    sessions.set(transport.sessionId, transport);
    await (await make(seen)).connect(transport);
  };
}
