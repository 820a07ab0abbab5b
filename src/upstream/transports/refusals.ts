import { isObject, type JsonObject, parseJson } from '../../mcp/json.ts';
import { ErrorCode } from '../../mcp/protocol.ts';
import { Fault } from '../fault.ts';

/** Statuses that servers and proxies give before a request is handled. A 502, 503 or 504 may come after. */
const TURNED_AWAY = new Set([307, 308, 400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 429, 431]);
/** Codes with which SDKs refuse a session or a version, rather than the request. */
const TRANSPORT_CODES = new Set<unknown>([-32000, -32001, ErrorCode.invalidRequest, ErrorCode.unsupportedVersion]);
/** The specification asks for 404 when a session is unknown, but many servers copy an SDK example that says 400. */
const OUTDATED = /session|initializ|protocol.?version|-3202[02]/i;

/** What an HTTP status other than 2xx means. */
export function statusFault(status: number, text = ''): Fault {
  const gone = status === 404 || status === 405 || (status === 400 && OUTDATED.test(text));
  const message =
    status === 401 || status === 403
      ? `The upstream refused the gateway's credentials (HTTP ${status})`
      : `The upstream answered HTTP ${status}`;
  return new Fault(TURNED_AWAY.has(status) ? 'not_sent' : 'unknown', message, { status, gone });
}

/** The JSON-RPC error in the body of a 400 or 404, if it answers request `id`. That is how 2026-07-28 sends some. */
export function errorAnswer(status: number, text: string, id: unknown, maxDepth: number): JsonObject | undefined {
  if (status !== 400 && status !== 404) return undefined;
  try {
    const body = parseJson(text, maxDepth);
    if (!isObject(body) || !isObject(body.error) || TRANSPORT_CODES.has(body.error.code)) return undefined;
    return body.id === id || body.error.code === ErrorCode.missingCapability ? { id, error: body.error } : undefined;
  } catch {
    return undefined;
  }
}
