import type { JsonObject } from '../mcp/json.ts';
import { isLeased } from './call/lease.ts';
import type { Endpoint } from './endpoint.ts';
import type { GateRequest } from './request.ts';
import { recallVisit, visiting } from './visit.ts';

/** Passes a client's new roots to the upstreams that already serve its conversation. */
export const changeRoots = (endpoint: Endpoint, request: GateRequest, roots: JsonObject): Promise<unknown> =>
  visiting(endpoint, request, ({ caller }) =>
    Promise.all(endpoint.upstreams.map((upstream) => upstream.changeRoots(caller, roots))),
  );

/** A session has ended. If it was a conversation of its own, what upstreams keep for that ends too. */
export const leave = (endpoint: Endpoint, request: GateRequest): Promise<void> =>
  visiting(endpoint, request, async (visit) => {
    if (visit.place.conversation.source !== 'session') return;
    // A call with effects, in any replica, is followed to its end.
    if (isLeased((await recallVisit(visit, false)).record)) return;
    await Promise.all(endpoint.upstreams.map((upstream) => upstream.leave(visit.caller)));
  });
