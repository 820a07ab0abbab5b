import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import { nextBatch } from '../common/batch.ts';
import { STORE_UNREACHABLE } from '../gate/refusals.ts';
import { ANONYMOUS, type Identity, type Rejection } from '../identity/types.ts';
import { ErrorCode, type RequestId, rpcError } from '../mcp/protocol.ts';
import type { Route } from '../runtime/routes.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { StoreUnavailable } from '../store/store.ts';
import { parseMessage, readBody } from './body.ts';
import { type Exchange, overloaded, Rejected } from './exchange.ts';
import { createLegacyAdapter } from './legacy/adapter.ts';
import { isModern, serveModern } from './modern/adapter.ts';
import { admitOrigin } from './origins.ts';
import type { Responder } from './responder.ts';
import type { Traffic } from './traffic.ts';

/** What a caller at the cap may still send: an answer or a cancellation, which lets an open request end. */
const RELIEF_BYTES = 64 * 1024;

export type McpEndpoint = (
  route: Route,
  request: IncomingMessage,
  response: ServerResponse,
  body: Readable,
) => Promise<void>;

/** Admits a request to an MCP endpoint, and hands it to the adapter of its era. The result never rejects. */
export function createMcpEndpoint(runtime: Runtime, traffic: Traffic): McpEndpoint {
  const { limits, telemetry } = runtime.services;
  const legacy = createLegacyAdapter(runtime.services);

  function fail(responder: Responder, id: RequestId | null, error: unknown): void {
    if (error instanceof Rejected) {
      telemetry.rejected(error.kind);
      if (error.status === 503) responder.headers['retry-after'] = '1';
      responder.answer(id, rpcError(error.code, error.message, error.data), error.status);
    } else if (error instanceof StoreUnavailable) {
      responder.headers['retry-after'] = '1';
      responder.answer(id, STORE_UNREACHABLE, 503);
    } else {
      telemetry.log.error({ err: error }, 'a request failed');
      responder.answer(id, rpcError(ErrorCode.internal, 'Internal error'), 500);
    }
  }

  return async (route, request, response, body) => {
    const { headers, method } = request;
    const responder = traffic.respondTo(request, response);
    let id: RequestId | null = null;
    let counted: string | undefined;
    try {
      admitOrigin(route.origins, request, responder.headers);
      if (method === 'OPTIONS') return responder.end(204);

      const caller = route.authenticator.authenticate(headers.authorization, route.resource);
      const identity = admitCaller(route, responder, caller instanceof Promise ? await caller : caller);
      const full = traffic.requests.take(identity.key);
      if (!full) counted = identity.key;
      else if (method !== 'POST') throw overloaded(full);

      const exchange: Exchange = { runtime, traffic, route, identity, headers, responder };
      if (method !== 'POST') return await legacy.serveBodiless(exchange, method);

      const bytes = full
        ? readBody(request, body, Math.min(limits.requestBody, RELIEF_BYTES), () => overloaded(full))
        : readBody(request, body, limits.requestBody);
      const text = await bytes;
      await nextBatch();
      const message = parseMessage(text, limits.jsonDepth);
      if (message.kind === 'request') {
        id = message.id;
        if (full) throw overloaded(full);
      }
      await (isModern(headers, message) ? serveModern(exchange, message) : legacy.serve(exchange, message));
    } catch (error) {
      fail(responder, id, error);
    } finally {
      if (counted !== undefined) release(traffic, counted, responder);
    }
  };
}

function admitCaller(route: Route, responder: Responder, caller: Identity | Rejection): Identity {
  if (caller.kind === 'identity') return caller;
  const { cause, description } = caller;
  if (cause === 'missing' && route.endpoint.policy.anonymous) return ANONYMOUS;
  if (cause === 'unavailable') throw new Rejected(503, 'token', description, ErrorCode.internal);
  const challenge = cause === 'invalid' ? { error: 'invalid_token' as const, description } : {};
  responder.headers['www-authenticate'] = route.authenticator.challenge(route.resource, challenge);
  throw new Rejected(401, 'token', description);
}

/** An answer that a slow reader has yet to take still holds memory, so it still counts. */
function release(traffic: Traffic, user: string, responder: Responder): void {
  if (responder.ended) responder.whenClosed(() => traffic.requests.release(user));
  else traffic.requests.release(user);
}
