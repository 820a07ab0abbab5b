import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { onTestFinished } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { type OidcOptions, startOidc } from '../support/oidc.ts';
import { serveJson } from './support.ts';

export const OPEN_POLICY = '{ upstreams: [shop], allow: { tools: "*" } }';
export const UPSTREAM_CHALLENGE = 'Bearer resource_metadata="https://upstream.example/sign-in"';
const TOOLS = ['search', 'add', 'checkout', 'reindex', 'remember'];

/** An upstream that keeps sessions and notes each call. It answers 401, echoing what it got, unless `admits` says yes. */
export async function startShop(admits: (headers: IncomingHttpHeaders) => unknown = () => true) {
  const calls: { name: string; headers: IncomingHttpHeaders }[] = [];
  const server = await serveJson(async ({ headers, body }) => {
    if (!(await admits(headers))) {
      return { status: 401, headers: { 'www-authenticate': UPSTREAM_CHALLENGE }, body: { headers, body } };
    }
    if (!body) return { status: 405 };
    const { id, method, params } = JSON.parse(body);
    if (id === undefined) return { status: 202, body: '' };
    if (method === 'tools/call') calls.push({ name: params.name, headers });
    const result = {
      initialize: { protocolVersion: '2025-11-25', capabilities: { tools: {} } },
      'tools/list': { tools: TOOLS.map((name) => ({ name, inputSchema: { type: 'object' } })) },
      'tools/call': { content: [{ type: 'text', text: 'done' }] },
    }[method];
    return {
      headers: {
        'content-type': 'application/json',
        ...(method === 'initialize' && { 'mcp-session-id': randomUUID() }),
      },
      body: { jsonrpc: '2.0', id, ...(result ? { result } : { error: { code: -32601, message: 'Unknown' } }) },
    };
  });
  return { ...server, calls, called: () => calls.map(({ name }) => name) };
}

/** A gateway for this test, in front of one upstream named `shop`. */
export async function front(shop: { url: string }, { policy = OPEN_POLICY, upstream = {}, config = {} } = {}) {
  const gateway = await startGateway({ policy, upstreams: { shop: { url: shop.url, ...upstream } }, config });
  onTestFinished(gateway.close);
  return gateway;
}

export async function provider(options?: OidcOptions) {
  const oidc = await startOidc(options);
  onTestFinished(oidc.stop);
  return oidc;
}
