import { profileOf } from '../../gate/clients.ts';
import { describe } from '../../gate/describe.ts';
import type { Services } from '../../gate/endpoint.ts';
import { refuseSubscription } from '../../gate/follow.ts';
import type { Channel, Client, GateRequest, Reply } from '../../gate/request.ts';
import { leave } from '../../gate/session-events.ts';
import { ANONYMOUS } from '../../identity/types.ts';
import { isObject, type JsonObject } from '../../mcp/json.ts';
import { ErrorCode, LEGACY_VERSIONS, LOG_LEVELS, type LogLevel, rpcError } from '../../mcp/protocol.ts';
import type { ClientMessage, ClientRequest } from '../body.ts';
import { type Exchange, malformed, Rejected, SERVER_INFO, sendReply } from '../exchange.ts';
import { checkRoutingHeaders } from '../mirrors.ts';
import { checkSubscriptionCount } from '../standing-stream.ts';
import { createCancellations } from './cancellations.ts';
import { answered, LegacyChannel } from './channel.ts';
import { handleInRounds } from './rounds.ts';
import { openSessionStream, rootsChanged, sessionChanged } from './session-stream.ts';
import { createSessions, type SessionRecord } from './sessions.ts';
import { replyForLegacy, toolForLegacy } from './translate.ts';

const VERSIONS: readonly unknown[] = [...LEGACY_VERSIONS, '2024-11-05'];
const NO_CHANNEL: Channel = { streams: false, gone: false, cancelled: false, notify: () => undefined };

const STANDING: Asked = { method: 'resources/subscribe', params: {}, meta: {} };

type Asked = Pick<ClientRequest, 'method' | 'params' | 'meta'>;

export interface LegacyAdapter {
  serve(exchange: Exchange, message: ClientMessage): Promise<void>;
  /** GET opens a session's stream, and DELETE ends the session. */
  serveBodiless(exchange: Exchange, httpMethod: string | undefined): Promise<void>;
}

/** Serves clients of the revisions with sessions, 2025-03-26 to 2025-11-25. */
export function createLegacyAdapter(services: Services): LegacyAdapter {
  const { bus } = services;
  const sessions = createSessions(services.store, services.limits.sessions);

  const cancellations = createCancellations(bus);

  async function change(id: string, changes: (session: SessionRecord) => Partial<SessionRecord>): Promise<void> {
    await sessions.change(id, changes);
    await bus.emit(sessionChanged(id), null);
  }

  async function sessionOf({ headers, identity, route }: Exchange): Promise<SessionRecord> {
    const { 'mcp-session-id': id, 'mcp-protocol-version': version } = headers;
    if (typeof id !== 'string') throw malformed('Mcp-Session-Id is missing: begin with initialize');
    if (version !== undefined && !VERSIONS.includes(version)) throw malformed('Unsupported MCP-Protocol-Version');

    let session = await sessions.find(id);
    if (session?.policy === route.endpoint.key && session.user === ANONYMOUS.key && !identity.user.anonymous) {
      await change(id, ({ user }) => ({ user: user === ANONYMOUS.key ? identity.key : user }));
      session = await sessions.find(id);
    }
    if (session?.policy === route.endpoint.key && session.user === identity.key) return session;
    throw new Rejected(404, 'session', 'Session not found');
  }

  function requestOf(exchange: Exchange, session: SessionRecord, asked: Asked, channel: Channel): GateRequest {
    const { id, conversation } = session;
    return {
      method: asked.method,
      params: asked.params,
      meta: asked.meta,
      headers: exchange.headers,
      identity: exchange.identity,
      client: clientOf(exchange, session),
      // The call's result matters more than where the next list looks.
      session: { id, conversation, moveTo: (to) => change(id, () => ({ conversation: to })).catch(() => {}) },
      channel,
    };
  }

  async function initialize(exchange: Exchange, message: ClientRequest): Promise<void> {
    const { route, identity, responder } = exchange;
    const { protocolVersion, capabilities, clientInfo } = message.params;
    const declared = {
      capabilities: isObject(capabilities) ? capabilities : {},
      clientInfo: isObject(clientInfo) ? clientInfo : undefined,
    };
    const disposable = !clientOf(exchange, declared).profile.sessionPerChat;
    const session = await sessions.open({ policy: route.endpoint.key, user: identity.key, ...declared, disposable });
    responder.headers['mcp-session-id'] = session.id;
    const result = {
      protocolVersion: VERSIONS.includes(protocolVersion) ? protocolVersion : LEGACY_VERSIONS[0],
      serverInfo: SERVER_INFO,
      ...(await describe(route.endpoint, requestOf(exchange, session, message, NO_CHANNEL))),
    };
    responder.answer(message.id, { result });
  }

  async function reply({ runtime, route }: Exchange, id: string, request: GateRequest): Promise<Reply> {
    const { method, params } = request;
    const { level, uri } = params;
    if (method === 'logging/setLevel') {
      if (!LOG_LEVELS.includes(level as LogLevel)) return rpcError(ErrorCode.invalidParams, 'Unknown log level');
      await change(id, () => ({ logLevel: level as LogLevel }));
    } else if (method === 'resources/subscribe' || method === 'resources/unsubscribe') {
      if (typeof uri !== 'string') return rpcError(ErrorCode.invalidParams, 'uri must be a string');
      const adds = method === 'resources/subscribe';
      const refused = adds && (await refuseSubscription(route.endpoint, request, uri));
      if (refused) return refused;
      await change(id, (session) => {
        const subscriptions = (session.subscriptions ?? []).filter((other) => other !== uri).concat(adds ? [uri] : []);
        checkSubscriptionCount(subscriptions);
        return { subscriptions };
      });
    } else if (method !== 'ping') {
      // A person may take minutes to answer, and each round is judged by the policy in force by then.
      return handleInRounds(() => (runtime.routeAt(route.endpoint.policy.path) ?? route).endpoint, request);
    }
    return { result: {} };
  }

  async function hear({ id }: SessionRecord, message: Exclude<ClientMessage, ClientRequest>): Promise<void> {
    if (message.kind === 'response') return bus.emit(answered(id, message.id), message.answer);
    if (message.method === 'notifications/cancelled') return cancellations.cancel(id, message.params.requestId);
    if (message.method === 'notifications/roots/list_changed') return bus.emit(rootsChanged(id), null);
  }

  function openStream(exchange: Exchange, id: string): Promise<void> {
    return openSessionStream(exchange, id, async () => {
      const session = await sessions.find(id);
      if (session?.user !== exchange.identity.key) return undefined;
      return { request: requestOf(exchange, session, STANDING, NO_CHANNEL), uris: session.subscriptions ?? [] };
    });
  }

  return {
    async serve(exchange, message) {
      const { responder } = exchange;
      if (message.kind === 'request') checkRoutingHeaders(exchange.headers, message, false);
      if (message.kind === 'request' && message.method === 'initialize') return initialize(exchange, message);

      const session = await sessionOf(exchange);
      if (message.kind !== 'request') {
        await hear(session, message);
        return responder.end(202);
      }

      const channel = new LegacyChannel(services, responder, session.id);
      const done = cancellations.allow(channel, message.id);
      const request = requestOf(exchange, session, message, channel);
      const replied = await reply(exchange, session.id, request).finally(done);
      channel.giveUpQuestions();
      if (!channel.cancelled) return sendReply(exchange, message.id, request, replyForLegacy(message.method, replied));
      // A cancelled request gets no answer.
      if (responder.streams) responder.open();
      responder.end(202);
    },

    async serveBodiless(exchange, httpMethod) {
      const { responder, headers } = exchange;
      if (!headers['mcp-session-id'] || (httpMethod !== 'GET' && httpMethod !== 'DELETE')) {
        responder.headers.allow = 'POST';
        return responder.end(405);
      }
      const session = await sessionOf(exchange);
      if (httpMethod === 'GET') return openStream(exchange, session.id);
      await sessions.close(session.id);
      await bus.emit(sessionChanged(session.id), null);
      responder.end(200);
      await leave(
        exchange.route.endpoint,
        requestOf(exchange, { ...session, conversation: undefined }, STANDING, NO_CHANNEL),
      );
    },
  };
}

function clientOf(
  { headers }: Exchange,
  {
    clientInfo: info,
    capabilities,
    logLevel,
  }: { clientInfo?: JsonObject; capabilities: JsonObject; logLevel?: LogLevel },
): Client {
  const name = typeof info?.name === 'string' ? info.name : undefined;
  const profile = profileOf(name, headers['x-anthropic-client']);
  return { profile, name, info, capabilities, logLevel, takesLogs: true, adaptTool: toolForLegacy };
}
