import { randomUUID } from 'node:crypto';
import type { Refusal } from '../policy/index.ts';
import type { Caller } from '../upstream/types.ts';
import { adopt, anonymousLineage } from './conversation/adopt.ts';
import { namedConversation, ownConversation, type Place, placeOf } from './conversation/locate.ts';
import { NOTHING_STORED, recall, type Snapshot } from './conversation/memory.ts';
import type { Endpoint } from './endpoint.ts';
import type { GateRequest } from './request.ts';
import type { View } from './view/view.ts';
import { viewFor } from './view/views.ts';

/** How long upstreams keep anything for an anonymous caller who named no conversation, and so cannot return. */
const STRANGER_KEEP_MS = 60_000;

/** One request at one endpoint: who asks, in which conversation, and what the upstreams offer them. */
export interface Visit {
  endpoint: Endpoint;
  request: GateRequest;
  place: Place;
  caller: Caller;
  view: View;
  startedAt: number;
  /** Why the conversation could not be found. Calls are refused; lists go on without it. */
  unplaced?: Refusal;
  /** An anonymous caller who named no conversation. Nothing can be remembered for them. */
  stranger: boolean;
}

export async function visiting<T>(
  endpoint: Endpoint,
  request: GateRequest,
  work: (visit: Visit) => T | Promise<T>,
): Promise<T> {
  const startedAt = performance.now();
  const { identity, client, session, method, params } = request;
  const isCall = method === 'tools/call';

  const named = namedConversation(endpoint, request);
  const unplaced = named && 'kind' in named ? named : undefined;
  const conversation =
    named && !('kind' in named) ? named : (!isCall && session?.conversation) || ownConversation(request);

  const stranger = identity.user.anonymous === true && conversation.source === 'user';
  const place = placeOf(endpoint, identity.key, stranger ? { id: randomUUID(), source: 'user' } : conversation);
  const caller: Caller = {
    identity,
    scope: identity.user.anonymous ? anonymousLineage(place) : place.scope,
    keepMs: stranger ? STRANGER_KEEP_MS : endpoint.policy.expiresMs,
    capabilities: client.capabilities,
    clientInfo: client.info,
    logLevel: client.logLevel,
    legacy: session !== undefined,
  };
  const known = viewFor(endpoint, caller, isCall ? params.name : undefined);
  const view = known instanceof Promise ? await known : known;
  return await work({ endpoint, request, place, caller, view, startedAt, unplaced, stranger });
}

/** Whether the client is taken to list again when told to. */
export const listsAgain = ({ endpoint: { policy }, request: { session, client } }: Visit): boolean =>
  session !== undefined && (policy.listing === 'auto' ? client.profile.listing : policy.listing) === 'live';

/** Whether its lists show what can be called now, rather than what could be called in any step. */
export const listsLive = (visit: Visit): boolean => visit.endpoint.policy.enforce && listsAgain(visit);

/** What is remembered of the visit's conversation and, if asked, of its user. Throws `StoreUnavailable`. */
export async function recallVisit(visit: Visit, withUser: boolean): Promise<Snapshot> {
  const { endpoint, place, request } = visit;
  if (visit.stranger) return NOTHING_STORED;
  let snapshot = await recall(endpoint, place, withUser);

  const mayAdopt = endpoint.policy.anonymous && !request.identity.user.anonymous;
  if (mayAdopt && snapshot.texts[0] === undefined && place.conversation.source !== 'user') {
    await adopt(endpoint, place);
    snapshot = await recall(endpoint, place, withUser);
  }
  visit.caller.scope = snapshot.record.lineage ?? visit.caller.scope;
  return snapshot;
}
