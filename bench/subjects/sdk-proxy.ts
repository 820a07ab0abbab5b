// A proxy written the ordinary way on the official SDK, as a process: sdk-proxy.ts PORT UPSTREAM_URL.
// It makes the quicker choices: plain JSON answers, and one upstream client for all sessions.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { NodeStreamableHTTPServerTransport } from '@modelcontextprotocol/node';
import { Server } from '@modelcontextprotocol/server';

// Under load the SDK's client warns of its listeners on every call, and printing that would slow it.
process.removeAllListeners('warning');

const [port, upstreamUrl] = process.argv.slice(2);
const info = { name: 'sdk-proxy', version: '1' };

const upstream = new Client(info);
await upstream.connect(new StreamableHTTPClientTransport(new URL(String(upstreamUrl))));

const sessions = new Map<unknown, NodeStreamableHTTPServerTransport>();

async function openSession(): Promise<NodeStreamableHTTPServerTransport> {
  const server = new Server(info, { capabilities: { tools: {} } });
  server.setRequestHandler('tools/list', ({ params }) => upstream.request({ method: 'tools/list', params }));
  server.setRequestHandler('tools/call', ({ params }) => upstream.callTool(params));
  const transport = new NodeStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    enableJsonResponse: true,
    onsessioninitialized: (id) => void sessions.set(id, transport),
    onsessionclosed: (id) => void sessions.delete(id),
  });
  await server.connect(transport);
  return transport;
}

createServer(async (request, response) => {
  const transport = sessions.get(request.headers['mcp-session-id']) ?? (await openSession());
  await transport.handleRequest(request, response, request.method === 'POST' ? await json(request) : undefined);
}).listen(Number(port), '127.0.0.1');
