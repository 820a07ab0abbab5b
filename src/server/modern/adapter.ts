import type { IncomingHttpHeaders } from 'node:http';
import { describe } from '../../gate/describe.ts';
import { handle } from '../../gate/index.ts';
import { UNCACHEABLE } from '../../gate/list/index.ts';
import type { Channel, Client, GateRequest, Reply } from '../../gate/request.ts';
import { isObject, type JsonObject } from '../../mcp/json.ts';
import {
  ErrorCode,
  LEGACY_VERSIONS,
  LOG_LEVELS,
  type LogLevel,
  type Message,
  Meta,
  MODERN_VERSION,
} from '../../mcp/protocol.ts';
import type { ClientMessage, ClientRequest } from '../body.ts';
import { clientOf, declaredIn } from '../client.ts';
import { type Exchange, malformed, SERVER_INFO, sendReply } from '../exchange.ts';
import { checkParamHeaders, checkRoutingHeaders } from '../header-checks.ts';
import type { Responder } from '../responder.ts';
import { listen } from './listen.ts';

const SUPPORTED = [MODERN_VERSION, ...LEGACY_VERSIONS];

const ERROR_STATUS = new Map<number, number>([
  [ErrorCode.methodNotFound, 404],
  [ErrorCode.headerMismatch, 400],
  [ErrorCode.missingCapability, 400],
  [ErrorCode.unsupportedVersion, 400],
]);

/** Whether a message claims a revision without sessions. */
export function isModern(headers: IncomingHttpHeaders, message: ClientMessage): boolean {
  if (message.kind === 'response') return false;
  if (Meta.protocolVersion in message.meta) return true;
  const version = headers['mcp-protocol-version'];
  return (
    typeof version === 'string' &&
    version >= MODERN_VERSION &&
    message.method !== 'initialize' &&
    !headers['mcp-session-id']
  );
}

/** Serves a client of 2026-07-28, whose shape is the gate's own. */
export async function serveModern(exchange: Exchange, message: ClientMessage): Promise<void> {
  const { headers, identity, responder, route } = exchange;
  if (message.kind !== 'request') return responder.end(202);

  const { id, method, params, meta } = message;
  const request: GateRequest = {
    id,
    url: route.resource,
    method,
    params,
    meta,
    headers,
    identity,
    client: clientIn(headers, message),
    channel: channelOf(responder),
    allowance: exchange.allowance,
    checkParamHeaders: (paramHeaders) => checkParamHeaders(headers, message, paramHeaders),
  };
  if (method === 'subscriptions/listen') return listen(exchange, id, request);

  const reply: Reply =
    method === 'server/discover'
      ? { result: { supportedVersions: SUPPORTED, ...(await describe(route.endpoint, request)), ...UNCACHEABLE } }
      : await handle(route.endpoint, request);
  if ('result' in reply) stamp(reply.result);
  sendReply(exchange, id, request, reply, 'error' in reply ? ERROR_STATUS.get(reply.error.code) : undefined);
}

function clientIn(headers: IncomingHttpHeaders, message: ClientRequest): Client {
  const {
    [Meta.protocolVersion]: version,
    [Meta.clientCapabilities]: capabilities,
    [Meta.clientInfo]: clientInfo,
    [Meta.logLevel]: logLevel,
  } = message.meta;
  if (typeof version !== 'string' || !isObject(capabilities)) {
    throw malformed(`_meta must hold ${Meta.protocolVersion} and ${Meta.clientCapabilities}`, ErrorCode.invalidParams);
  }
  if (headers['mcp-protocol-version'] !== version) {
    throw malformed('The MCP-Protocol-Version header must match the version in _meta', ErrorCode.headerMismatch);
  }
  if (version !== MODERN_VERSION) {
    const data = { supported: SUPPORTED, requested: version };
    throw malformed('Unsupported protocol version', ErrorCode.unsupportedVersion, data);
  }
  checkRoutingHeaders(headers, message, true);
  if (logLevel !== undefined && !LOG_LEVELS.includes(logLevel as LogLevel)) {
    throw malformed(`${Meta.logLevel} must be one of ${LOG_LEVELS.join(', ')}`, ErrorCode.invalidParams);
  }

  const declared = declaredIn(headers, clientInfo, capabilities);
  declared.logLevel = logLevel as LogLevel | undefined;
  return clientOf(headers, declared, { takesLogs: false });
}

/** In this era, hanging up is how a client cancels. */
function channelOf(responder: Responder): Channel {
  const channel = {
    streams: responder.streams,
    gone: false,
    cancelled: false,
    onCancel: undefined as Channel['onCancel'],
    notify: (notification: Message) => (responder.streams ? responder.send(notification) : undefined),
    received: (piece: Buffer | string) => responder.received(piece),
    holdUntil(done: Promise<unknown>) {
      responder.heldUntil = done;
    },
  };
  responder.whenClosed(() => {
    channel.gone = channel.cancelled = responder.gone;
    if (responder.gone) channel.onCancel?.();
  });
  return channel;
}

function stamp(result: JsonObject): void {
  result.resultType ??= 'complete';
  if (isObject(result._meta)) result._meta[Meta.serverInfo] = SERVER_INFO;
  else result._meta = { [Meta.serverInfo]: SERVER_INFO };
}
