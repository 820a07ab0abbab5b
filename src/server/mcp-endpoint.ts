import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import { nextBatch } from '../common/batch.ts';
import { shareOf } from '../common/fair-share.ts';
import { Overloaded } from '../common/overloaded.ts';
import { isBlocked } from '../gate/blocked.ts';
import { STORE_UNREACHABLE } from '../gate/refusals.ts';
import { ANONYMOUS, type Identity, type Rejection } from '../identity/types.ts';
import { ErrorCode, type RequestId, rpcError } from '../mcp/protocol.ts';
import type { Route } from '../runtime/routes.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { StorageFull, StoreUnavailable } from '../store/store.ts';
import { refuseBlockedUser } from './blocked.ts';
import { type ClientMessage, readMessage } from './body.ts';
import { type Exchange, Rejected } from './exchange.ts';
import { createLegacyAdapter } from './legacy/adapter.ts';
import type { Reservation } from './memory-budget.ts';
import { isModern, serveModern } from './modern/adapter.ts';
import { admitOrigin } from './origins.ts';
import type { Responder } from './responder.ts';
import type { Traffic } from './traffic.ts';

export type McpEndpoint = (
  route: Route,
  request: IncomingMessage,
  response: ServerResponse,
  body: Readable,
) => Promise<void>;

/** The memory of a request, other than its result's. */
interface Held {
  body: Reservation;
  state: Reservation;
}

/** Admits a request to an MCP endpoint, and hands it to the adapter of its era. The result never rejects. */
export function createMcpEndpoint(runtime: Runtime, traffic: Traffic): McpEndpoint {
  const { limits, telemetry } = runtime.services;
  const legacy = createLegacyAdapter(runtime);

  function fail(responder: Responder, id: RequestId | null, error: unknown): void {
    if (error instanceof Rejected) {
      telemetry.rejected(error.kind);
      if (error.status === 503) responder.headers['retry-after'] = '1';
      responder.answer(id, rpcError(error.code, error.message, error.data), error.status);
    } else if (error instanceof Overloaded) {
      telemetry.rejected('overload');
      responder.headers['retry-after'] = '1';
      responder.answer(id, rpcError(ErrorCode.internal, error.message), 503);
    } else if (error instanceof StorageFull) {
      telemetry.rejected('overload');
      responder.answer(id, rpcError(ErrorCode.internal, error.message), 507);
    } else if (error instanceof StoreUnavailable) {
      responder.headers['retry-after'] = '1';
      responder.answer(id, STORE_UNREACHABLE, 503);
    } else {
      telemetry.log.error({ err: error }, 'a request failed');
      responder.answer(id, rpcError(ErrorCode.internal, 'Internal error'), 500);
    }
  }

  return async (route, request, response, body) => {
    const arrivedAt = performance.now();
    await nextBatch();
    const { headers, method } = request;
    const responder = traffic.respondTo(request, response);
    let id: RequestId | null = null;
    let counted: string | undefined;
    let held: Held | undefined;
    try {
      admitOrigin(route.origins, request, responder.headers);
      if (method === 'OPTIONS') return responder.end(204);

      const caller = route.authenticator.authenticate(headers.authorization, route.resource);
      const identity = admitCaller(route, responder, caller instanceof Promise ? await caller : caller);
      const share = shareOf(identity.key);
      const reservation = traffic.bodies.open(identity.key);
      const state = traffic.states.open(identity.key);
      held = { body: reservation, state };
      const hold = (bytes: number) => traffic.states.growInTime(state, bytes, limits);
      const allowance = { share, hold };
      const exchange: Exchange = { runtime, traffic, route, identity, headers, arrivedAt, responder, allowance };
      responder.chargeTo(identity.key, share);

      let message: ClientMessage | undefined;
      if (method === 'POST') {
        traffic.arriving++;
        try {
          message = await readMessage(request, body, { limits, budget: traffic.bodies, reservation, share });
        } finally {
          traffic.arriving--;
        }
        if (message.kind === 'request') id = message.id;
      }

      if (isBlocked(runtime.blocks, identity)) return refuseBlockedUser(exchange, message);

      const full = traffic.requests.take(identity.key);
      if (!full) counted = identity.key;
      // A caller at the cap may still send an answer or a cancellation, which lets an open request end.
      else if (!message || message.kind === 'request') throw new Overloaded(full);

      // Only what is counted waits, so that the queue is bounded.
      const turn = counted === undefined ? undefined : share.received(0);
      if (turn) await turn;

      if (!message) await legacy.serveBodiless(exchange, method);
      else await (isModern(headers, message) ? serveModern(exchange, message) : legacy.serve(exchange, message));
    } catch (error) {
      fail(responder, id, error);
    } finally {
      release(traffic, responder, counted, held);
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

/** An answer that a slow reader has yet to take still counts. A standing stream counts under `limits.streams` instead. */
function release(traffic: Traffic, responder: Responder, user: string | undefined, held: Held | undefined): void {
  const { ended } = responder;
  if (user !== undefined && !ended) traffic.requests.release(user);
  responder.whenClosed(() => {
    if (user !== undefined && ended) traffic.requests.release(user);
    if (responder.heldUntil) void responder.heldUntil.then(() => releaseMemory(traffic, responder, held));
    else releaseMemory(traffic, responder, held);
  });
}

function releaseMemory(traffic: Traffic, responder: Responder, held: Held | undefined): void {
  if (!held) return;
  traffic.bodies.release(held.body);
  traffic.states.release(held.state);
  responder.releaseMemory();
}
