import { text } from 'node:stream/consumers';
import { serve } from './harness.ts';

export const tool = (name, more = {}) => ({ name, inputSchema: { type: 'object' }, ...more });
export const said = (words) => ({ content: [{ type: 'text', text: words }] });
export const event = (message) => `data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`;
export const STREAM = { 'content-type': 'text/event-stream' };

/**
 * A server written on bare HTTP, free to misbehave. `methods` maps a method to a handler that returns a result, or
 * returns nothing and writes the response itself.
 */
export async function mock(methods = {}, { era = 'modern', capabilities = { tools: {} } } = {}) {
  let sessionCount = 0;
  const state = { requests: [], sessions: new Set(), streams: new Map(), lostStatus: 404 };
  const defaults = {
    'server/discover': () => ({ supportedVersions: ['2026-07-28'], capabilities }),
    initialize({ response }) {
      if (era === 'sessions') {
        state.sessions.add(`s${++sessionCount}`);
        response.setHeader('mcp-session-id', `s${sessionCount}`);
      }
      return { protocolVersion: '2025-06-18', capabilities };
    },
    'tools/list': () => ({ tools: [tool('work')] }),
    'tools/call': ({ session }) => said(session ?? 'done'),
  };

  function openStream(session, response) {
    if (!session) return response.writeHead(405).end();
    if (state.streams.has(session)) return response.writeHead(409).end();
    state.streams.set(session, response);
    response.on('close', () => state.streams.delete(session));
    response.writeHead(200, STREAM).flushHeaders();
  }

  const site = await serve(async (request, response) => {
    const body = await text(request).catch(() => '');
    const { id, method = request.method, params, ...rest } = JSON.parse(body || '{}');
    const session = request.headers['mcp-session-id'];
    const seen = { id, method, params, body, session, headers: request.headers, path: request.url, ...rest };
    if (session && !state.sessions.has(session)) return response.writeHead(state.lostStatus).end('No valid session');
    state.requests.push(seen);
    if (method === 'GET') return openStream(session, response);
    if (method === 'DELETE') state.sessions.delete(session);
    if (id === undefined || method === 'POST') return response.writeHead(202).end();

    const reply = (message) => response.end(JSON.stringify({ jsonrpc: '2.0', id, ...message }));
    const handler = method === 'server/discover' && era !== 'modern' ? undefined : defaults[method];
    if (!methods[method] && !handler) return reply({ error: { code: -32601, message: 'Unknown' } });
    const result = await (methods[method] ?? handler)({ ...seen, response, reply });
    if (result?.constructor === Object) reply({ result });
  });
  return Object.assign(site, { state, got: (method) => state.requests.filter((seen) => seen.method === method) });
}
