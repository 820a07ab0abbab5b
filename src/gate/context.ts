import type { StatePort } from '../engine/index.ts';
import type { Caller } from '../upstream/types.ts';
import { withoutHandleArgument } from './conversation/handles.ts';
import { type Location, locate } from './conversation/locate.ts';
import { anonymousLineage, ConversationState } from './conversation/state.ts';
import type { Endpoint, Services } from './endpoint.ts';
import type { GateRequest } from './request.ts';
import type { View } from './view/view.ts';
import { viewFor } from './view/views.ts';

/** How long upstreams keep anything for an anonymous caller who named no conversation, and so cannot return. */
const STATELESS_KEEP_MS = 60_000;

/** One request at one endpoint: who asks, in which conversation, and what the upstreams offer them. */
export interface RequestContext extends Location {
  readonly services: Services;
  readonly endpoint: Endpoint;
  readonly request: GateRequest;
  readonly state: StatePort;
  readonly caller: Caller;
  readonly view: View;
  /** By `performance.now()`. */
  readonly startedAt: number;
}

export async function withContext<T>(
  endpoint: Endpoint,
  received: GateRequest,
  work: (context: RequestContext) => T | Promise<T>,
): Promise<T> {
  const startedAt = performance.now();
  const isCall = received.method === 'tools/call';
  const request = isCall ? withoutHandleArgument(received) : received;
  const { identity, client, session, params } = request;

  const located = locate(endpoint, request);
  const { key, stateless, unplaced, asksForHandle, handle } = located instanceof Promise ? await located : located;
  const caller: Caller = {
    identity,
    scope: identity.user.anonymous ? anonymousLineage(key) : key.scope,
    keepMs: stateless ? STATELESS_KEEP_MS : endpoint.policy.expiresMs,
    capabilities: client.capabilities,
    clientInfo: client.info,
    logLevel: client.logLevel,
    legacy: session !== undefined,
  };
  const state = new ConversationState(endpoint, key, caller, stateless, request.allowance);
  const known = viewFor(endpoint, caller, isCall ? params.name : undefined);
  const view = known instanceof Promise ? await known : known;
  const { services } = endpoint;
  return await work({
    services,
    endpoint,
    request,
    key,
    state,
    caller,
    view,
    startedAt,
    unplaced,
    stateless,
    asksForHandle,
    handle,
  });
}
