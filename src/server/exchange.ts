import type { IncomingHttpHeaders } from 'node:http';
import { CHALLENGE_KEY } from '../gate/relayed.ts';
import type { GateRequest, Reply } from '../gate/request.ts';
import type { Identity } from '../identity/types.ts';
import { isObject } from '../mcp/json.ts';
import { ErrorCode, type RequestId, rpcError } from '../mcp/protocol.ts';
import type { Route } from '../runtime/routes.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Telemetry } from '../telemetry/types.ts';
import { VERSION } from '../version.ts';
import type { Responder } from './responder.ts';
import type { Traffic } from './traffic.ts';

export const SERVER_INFO = { name: 'toolgate', version: VERSION };

/** One admitted HTTP request to an MCP endpoint. */
export interface Exchange {
  runtime: Runtime;
  traffic: Traffic;
  route: Route;
  identity: Identity;
  headers: IncomingHttpHeaders;
  /** When its headers came, by `performance.now()`. */
  arrivedAt: number;
  responder: Responder;
  allowance: GateRequest['allowance'];
}

/** A request that is turned away before any decision. */
export class Rejected extends Error {
  readonly status: number;
  readonly kind: Parameters<Telemetry['rejected']>[0];
  readonly code: number;
  readonly data: unknown;

  constructor(
    status: number,
    kind: Rejected['kind'],
    message: string,
    code: number = ErrorCode.invalidRequest,
    data?: unknown,
  ) {
    super(message);
    this.status = status;
    this.kind = kind;
    this.code = code;
    this.data = data;
  }
}

export const malformed = (message: string, code?: number, data?: unknown): Rejected =>
  new Rejected(400, 'malformed', message, code, data);

/** Sends the gate's reply. One that asks for sign-in or for more scopes goes in the form that the client acts on. */
export function sendReply(exchange: Exchange, id: RequestId, request: GateRequest, reply: Reply, status = 200): void {
  const { responder, route, identity } = exchange;
  if (!reply.challenge || !route.authenticator.required) {
    responder.answer(id, reply, status);
    return;
  }

  const { anonymous, scopes: held } = identity.user;
  const description = anonymous ? 'Sign in to continue' : 'The token lacks a scope that this needs';
  const scopes = [...new Set([...held, ...reply.challenge.scopes])];
  const inResult = request.client.profile.challengeInResult && 'result' in reply && isObject(reply.result._meta);
  const error = anonymous && !inResult ? undefined : 'insufficient_scope';
  const challenge = route.authenticator.challenge(route.resource, { error, description, scopes });

  if (inResult) {
    Object.assign(reply.result._meta as object, { [CHALLENGE_KEY]: [challenge] });
    responder.answer(id, reply);
  } else {
    responder.headers['www-authenticate'] = challenge;
    responder.answer(id, rpcError(ErrorCode.invalidRequest, description), anonymous ? 401 : 403);
  }
}
