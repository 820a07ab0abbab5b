import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, Server } from '@modelcontextprotocol/server';
import { onTestFinished } from 'vitest';
import { listen } from '../../src/demo/servers/listen.ts';

export const tool = (name: string, description = `Does ${name}.`) => ({
  name,
  description,
  inputSchema: { type: 'object' as const },
});

/** An official SDK server whose `tools` can be changed. It keeps the calls and the latest headers that it gets. */
export async function startUpstream(...tools) {
  const upstream = { url: '', tools, calls: [], headers: {} };
  const handle = toNodeHandler(
    createMcpHandler(() => {
      const server = new Server({ name: 'shop', version: '1' }, { capabilities: { tools: {} } });
      server.setRequestHandler('tools/list', () => ({ tools: upstream.tools }));
      server.setRequestHandler('tools/call', ({ params }) => {
        upstream.calls.push({ ...params, headers: upstream.headers });
        return { content: [{ type: 'text', text: 'Done.' }] };
      });
      return server;
    }),
  );
  const { url, close } = await listen((request, response) => {
    upstream.headers = request.headers;
    return handle(request, response);
  });
  let closed: Promise<void>;
  const stop = () => (closed ??= close());
  onTestFinished(stop);
  return Object.assign(upstream, { url, stop });
}
