import { isObject, type JsonObject, parseJson } from '../../mcp/json.ts';
import { ErrorCode } from '../../mcp/protocol.ts';
import { Fault } from '../fault.ts';

/** Codes with which SDKs refuse a session or a version, rather than the request. */
const TRANSPORT_CODES = new Set<unknown>([-32000, -32001, ErrorCode.invalidRequest, ErrorCode.unsupportedVersion]);
/** How SDKs refuse a protocol version, or ask for a session, before they look at the request. */
const WRONG_ERA =
  /unsupported (mcp[ -])?protocol[ -]version|"code":\s*-3202[02]\b|mcp-session-id|(no valid|missing|invalid) session id|server not initialized/i;
/** May come from a server that has been replaced by one of another era, or from a tool that has acted. */
const DOUBTFUL = /session|initializ|protocol.?version/i;

/** What an HTTP status other than 2xx means. Few prove that the upstream did not act: it may pass on another's. */
export function statusFault(status: number, text: string, inSession: boolean): Fault {
  // The specification asks for 404 when a session is unknown, but many servers copy an SDK example that says 400.
  const sessionLost = inSession && (status === 404 || (status === 400 && /session/i.test(text)));
  const outdated = sessionLost || ((status === 400 || status === 404) && WRONG_ERA.test(text));
  const gone = outdated || status === 404 || status === 405 || (status === 400 && !inSession && DOUBTFUL.test(text));
  const message =
    status === 401 || status === 403
      ? `The upstream refused the gateway's credentials (HTTP ${status})`
      : `The upstream answered HTTP ${status}`;
  return new Fault(outdated || status === 401 ? 'not_sent' : 'unknown', message, { status, gone });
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
