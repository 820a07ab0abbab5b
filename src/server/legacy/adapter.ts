import { describe } from '../../gate/describe.ts';
import type { GateRequest, Reply } from '../../gate/request.ts';
import { leave } from '../../gate/session-events.ts';
import { LEGACY_VERSIONS } from '../../mcp/protocol.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { ClientMessage, ClientRequest } from '../body.ts';
import { clientOf, declaredIn } from '../client.ts';
import { type Exchange, SERVER_INFO, sendReply } from '../exchange.ts';
import { checkRoutingHeaders } from '../header-checks.ts';
import { createCancellations } from './cancellations.ts';
import { answered, LegacyChannel } from './channel.ts';
import { handleInRounds } from './rounds.ts';
import { LEGACY_CLIENT, requestIn, SESSION_METHODS, sessionOf, VERSIONS } from './session-requests.ts';
import { openSessionStream, rootsChanged } from './session-stream.ts';
import { createSessions } from './sessions.ts';
import { replyForLegacy } from './translate.ts';

export interface LegacyAdapter {
  serve(exchange: Exchange, message: ClientMessage): Promise<void>;
  /** GET opens a session's stream, and DELETE ends the session. */
  serveBodiless(exchange: Exchange, httpMethod: string | undefined): Promise<void>;
}

/** Serves clients of the revisions with sessions, 2025-03-26 to 2025-11-25. */
export function createLegacyAdapter({ services, store }: Runtime): LegacyAdapter {
  const { bus } = services;
  const sessions = createSessions(services, (user) => store.limitOf(user).bytes);
  const cancellations = createCancellations(bus);

  async function initialize(exchange: Exchange, message: ClientRequest): Promise<void> {
    const { route, identity, headers, responder } = exchange;
    const { protocolVersion, capabilities, clientInfo } = message.params;
    const declared = declaredIn(headers, clientInfo, capabilities);
    const disposable = !clientOf(headers, declared, LEGACY_CLIENT).profile.sessionPerChat;
    const session = await sessions.open({ policy: route.endpoint.key, user: identity.key, disposable, ...declared });
    responder.headers['mcp-session-id'] = session.id;
    const result = {
      protocolVersion: VERSIONS.includes(protocolVersion) ? protocolVersion : LEGACY_VERSIONS[0],
      serverInfo: SERVER_INFO,
      ...(await describe(route.endpoint, requestIn(sessions, exchange, session, message))),
    };
    responder.answer(message.id, { result });
  }

  async function answer(exchange: Exchange, message: ClientRequest): Promise<void> {
    const { responder } = exchange;
    const session = await sessionOf(sessions, exchange);
    const channel = new LegacyChannel(services, responder, session.id);
    const request = requestIn(sessions, exchange, session, message, channel);
    const done = cancellations.allow(channel, message.id, exchange.arrivedAt);
    try {
      const replied = await reply(exchange, session.id, request);
      channel.giveUpQuestions();
      if (!channel.cancelled) return sendReply(exchange, message.id, request, replyForLegacy(message.method, replied));
    } finally {
      done();
    }
    // A cancelled request gets no answer.
    if (responder.streams) responder.open();
    responder.end(202);
  }

  function reply({ runtime, route }: Exchange, id: string, request: GateRequest): Promise<Reply> {
    const own = SESSION_METHODS.get(request.method);
    if (own) return own(request, (changes) => sessions.change(id, changes), route.endpoint);
    // A person may take minutes to answer, and each round is judged by the policy in force by then.
    return handleInRounds(() => (runtime.routeAt(route.endpoint.policy.path) ?? route).endpoint, request);
  }

  async function hear(exchange: Exchange, message: Exclude<ClientMessage, ClientRequest>): Promise<void> {
    const { id } = await sessionOf(sessions, exchange);
    if (message.kind === 'response') await bus.emit(answered(id, message.id), message.answer);
    else if (message.method === 'notifications/cancelled') await cancellations.cancel(id, message.params.requestId);
    else if (message.method === 'notifications/roots/list_changed') await bus.emit(rootsChanged(id), null);
    exchange.responder.end(202);
  }

  const openStream = (exchange: Exchange, id: string): Promise<void> =>
    openSessionStream(exchange, id, async () => {
      const session = await sessions.find(id);
      if (session?.user !== exchange.identity.key) return undefined;
      return { request: requestIn(sessions, exchange, session), uris: session.subscriptions ?? [] };
    });

  return {
    serve(exchange, message) {
      if (message.kind !== 'request') return hear(exchange, message);
      checkRoutingHeaders(exchange.headers, message, false);
      return message.method === 'initialize' ? initialize(exchange, message) : answer(exchange, message);
    },

    async serveBodiless(exchange, httpMethod) {
      const { responder, headers, route } = exchange;
      if (!headers['mcp-session-id'] || (httpMethod !== 'GET' && httpMethod !== 'DELETE')) {
        responder.headers.allow = 'POST';
        return responder.end(405);
      }
      const session = await sessionOf(sessions, exchange);
      if (httpMethod === 'GET') return openStream(exchange, session.id);
      await sessions.close(session.id);
      responder.end(200);
      await leave(route.endpoint, requestIn(sessions, exchange, { ...session, conversation: undefined }));
    },
  };
}
