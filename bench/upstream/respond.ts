import { ErrorCode, LEGACY_VERSIONS, MODERN_VERSION } from '../../src/mcp/protocol.ts';
import { defineTool, RESOURCE, rowsOf } from './catalog.ts';

export interface Request {
  id?: string | number;
  method: string;
  params?: {
    arguments?: { text: string; bytes?: number; stream?: boolean; hang?: boolean; rows?: number; steps?: number };
    _meta?: { progressToken?: string | number };
  };
}

/** The JSON texts that answer a request: any progress, then the response. */
export type Respond = (request: Request) => string[];

const SERVER = { capabilities: { tools: {}, resources: {} } };

/** An MCP server that does next to no work. A `modern` one speaks both eras. It keeps no sessions. */
export function createResponder(toolNames: string[], era: 'modern' | 'legacy', uris = [RESOURCE.uri]): Respond {
  const complete = era === 'modern' ? { resultType: 'complete' } : {};
  const cacheable = era === 'modern' ? { ...complete, ttlMs: 3_600_000, cacheScope: 'public' } : {};
  const results: Record<string, object | false> = {
    initialize: { ...SERVER, protocolVersion: LEGACY_VERSIONS[0], serverInfo: { name: 'bench', version: '1' } },
    'server/discover': era === 'modern' && { ...SERVER, ...cacheable, supportedVersions: [MODERN_VERSION] },
    ping: complete,
    'tools/list': { ...cacheable, tools: toolNames.map(defineTool) },
    'resources/list': { ...cacheable, resources: uris.map((uri) => ({ uri, name: uri })) },
    'resources/templates/list': { ...cacheable, resourceTemplates: [] },
    'resources/read': { ...cacheable, contents: [RESOURCE] },
  };
  const fixed = new Map(Object.entries(results).map(([method, result]) => [method, result && JSON.stringify(result)]));

  const tables = new Map<number, string>();
  function table(bytes: number): string {
    const data = { rows: rowsOf(bytes) };
    const json = JSON.stringify({
      content: [{ type: 'text', text: JSON.stringify(data) }],
      structuredContent: data,
      ...complete,
    });
    tables.set(bytes, json);
    return json;
  }
  const echo = ({ text = '', bytes = 0, rows = 0 } = {}) =>
    rows > 0
      ? (tables.get(rows) ?? table(rows))
      : JSON.stringify({ content: [{ type: 'text', text: text.padEnd(bytes, '.') }], ...complete });

  return ({ id, method, params }) => {
    if (id === undefined) return [];
    const result = method === 'tools/call' ? echo(params?.arguments) : fixed.get(method);
    const outcome = result
      ? `"result":${result}`
      : `"error":{"code":${ErrorCode.methodNotFound},"message":"Not found"}`;
    const response = `{"jsonrpc":"2.0","id":${JSON.stringify(id)},${outcome}}`;
    const progressToken = params?._meta?.progressToken;
    if (progressToken === undefined) return [response];
    return [...Array(params?.arguments?.steps ?? 1).fill(progress(progressToken)), response];
  };
}

const progress = (progressToken: string | number): string =>
  JSON.stringify({ jsonrpc: '2.0', method: 'notifications/progress', params: { progressToken, progress: 1 } });
