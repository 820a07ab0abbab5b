import { ErrorCode, rpcError } from '../../mcp/protocol.ts';
import { hiddenFrom, type Listing } from '../../policy/index.ts';
import { inquire } from '../facts.ts';
import type { Reply } from '../request.ts';
import type { Entry } from '../view/offer.ts';
import { resourcePlan, showsWidget } from '../view/routes.ts';
import type { Shelf } from '../view/view.ts';
import { listsAgain, listsLive, recallVisit, type Visit } from '../visit.ts';
import { serialisedTools } from './tools.ts';

/** Gated lists differ by caller, and a reload may change them at any time. */
export const UNCACHEABLE = { ttlMs: 0, cacheScope: 'private' };

/** What the caller could use right now. Throws `StoreUnavailable`. */
export async function liveListing(visit: Visit, { lister, followsState }: Shelf): Promise<Listing> {
  const { memory } = followsState ? await recallVisit(visit, lister.readsUserState) : { memory: {} };
  return inquire(visit, memory, 'recent').ask<Listing>(lister.live);
}

async function listingOf(visit: Visit, shelf: Shelf): Promise<Listing> {
  if (!visit.endpoint.policy.enforce) {
    const visible = shelf.entries.flatMap((entry, index) => (entry.upstream ? [index] : []));
    return { kind: 'listing', visible, heldBack: [] };
  }
  return listsLive(visit) ? liveListing(visit, shelf) : shelf.lister.stable(visit.request.identity.user);
}

function cannotList(visit: Visit): Reply | undefined {
  if (visit.request.params.cursor) return rpcError(ErrorCode.invalidParams, 'Unknown cursor: lists have one page');
  const { missing } = visit.view;
  if (missing.length === 0 || listsAgain(visit)) return undefined;
  // A client that takes a snapshot would keep a partial list for good.
  const names = missing.map(({ name }) => name).join(', ');
  return rpcError(ErrorCode.internal, `The list is incomplete, because ${names} has not answered yet. Try again.`);
}

export async function listTools(visit: Visit): Promise<Reply> {
  const { endpoint, request, view } = visit;
  const problem = cannotList(visit);
  if (problem) return problem;
  const listing = await listingOf(visit, view.tools);
  const hidden = view.tools.entries.length - listing.visible.length;
  endpoint.services.telemetry.listed(endpoint.policy.name, listing.step, listing.visible.length, hidden);
  if (request.session) endpoint.services.staleLists.listed(request.session.id);
  return { result: { tools: serialisedTools(visit, listing), ...UNCACHEABLE } };
}

async function list(visit: Visit, key: string, shelf: Shelf, alsoShown?: (entry: Entry) => boolean): Promise<Reply> {
  const problem = cannotList(visit);
  if (problem) return problem;
  const visible = new Set((await listingOf(visit, shelf)).visible);
  const shown = shelf.entries.filter((entry, index) => visible.has(index) || alsoShown?.(entry));
  return { result: { [key]: shown.map((entry) => entry.definition), ...UNCACHEABLE } };
}

export const listPrompts = (visit: Visit): Promise<Reply> => list(visit, 'prompts', visit.view.prompts);

export const listTemplates = (visit: Visit): Promise<Reply> => list(visit, 'resourceTemplates', visit.view.templates);

export const listResources = (visit: Visit): Promise<Reply> =>
  list(
    visit,
    'resources',
    visit.view.resources,
    ({ name }) => showsWidget(visit, name) && !hiddenFrom(resourcePlan(visit, name), visit.request.identity.user),
  );
