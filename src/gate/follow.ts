import type { ListKind, Message } from '../mcp/protocol.ts';
import { type Decision, decide, MAX_URI_LENGTH, normaliseUri, type Refusal } from '../policy/index.ts';
import type { Audience, Upstream } from '../upstream/types.ts';
import { closeRecord, noteRefusal, openRecord } from './audit.ts';
import { CATALOG_CHANGED, listChanged, listsThatFollowState, stateChanged, upstreamSaid } from './changes.ts';
import type { Endpoint } from './endpoint.ts';
import { inquire } from './facts.ts';
import { refusalError, UNKNOWN, URI_TOO_LONG } from './refusals.ts';
import { wants } from './relayed.ts';
import type { GateRequest, Reply } from './request.ts';
import { ownSpelling, resourcePlan, routeResource } from './view/routes.ts';
import { listsLive, recallVisit, type Visit, visiting } from './visit.ts';

export interface Interests {
  lists: ListKind[];
  uris: string[];
}

export interface Following {
  /** Those of the URIs that the caller may follow. */
  uris: string[];
  stop(): void;
}

/** Sends `notify` what a client hears outside its requests: changes of lists and resources, and upstreams' logs. */
export const follow = (
  endpoint: Endpoint,
  request: GateRequest,
  interests: Interests,
  notify: (notification: Message) => void,
): Promise<Following> =>
  visiting(endpoint, request, async (visit) => {
    const routes = await Promise.all(interests.uris.map((uri) => routeSubscription(visit, uri)));
    const watches = await Promise.all(
      routes.map((route) => 'upstream' in route && route.upstream.watch(route.uri, visit.caller, notify)),
    );
    const stops = listen(visit, interests.lists, notify);
    return {
      uris: interests.uris.filter((_, at) => watches[at]),
      stop() {
        for (const stop of stops) stop();
        for (const watch of watches) if (watch) watch.stop();
      },
    };
  });

/** The refusal, if the caller may not follow this resource. */
export const refuseSubscription = (endpoint: Endpoint, request: GateRequest, uri: string): Promise<Reply | undefined> =>
  visiting(endpoint, request, async (visit) => {
    const route = await routeSubscription(visit, uri);
    return 'upstream' in route ? undefined : route;
  });

function listen(visit: Visit, lists: ListKind[], notify: (notification: Message) => void): (() => void)[] {
  const { endpoint, request, place, view } = visit;
  const { bus } = endpoint.services;
  const tell = (changed: ListKind[]): void => {
    for (const kind of changed) if (lists.includes(kind)) notify(listChanged(kind));
  };

  const stops = [
    bus.on(
      CATALOG_CHANGED,
      (change) => endpoint.policy.upstreams.includes(change.upstream) && isAmong(visit, change) && tell(change.lists),
    ),
  ];
  if (request.session) {
    stops.push(bus.on(upstreamSaid(place.scope), (message) => wants(request.client, message) && notify(message)));
  }
  if (listsLive(visit)) {
    const changing = listsThatFollowState(view);
    for (const audience of [place.scope, place.partition]) {
      stops.push(bus.on(stateChanged(audience), ({ told }) => told !== request.session?.id && tell(changing)));
    }
  }
  return stops;
}

/** A stream that is of no one conversation may serve any of its user's. */
const isAmong = ({ request, place }: Visit, { user, scope }: Audience): boolean =>
  user === undefined ||
  (user === request.identity.key &&
    (scope === undefined || scope === place.scope || place.conversation.source === 'user'));

/** A subscription is judged as a read would be, but uses up no limit and asks nobody. */
async function routeSubscription(visit: Visit, asked: string): Promise<{ upstream: Upstream; uri: string } | Reply> {
  if (asked.length > MAX_URI_LENGTH) return URI_TOO_LONG;
  const uri = normaliseUri(asked);
  const upstream = uri === undefined ? undefined : routeResource(visit.view, uri);
  const refused = uri === undefined || !upstream ? UNKNOWN : await judge(visit, uri);
  const passes = uri !== undefined && upstream && !(refused && visit.endpoint.policy.enforce);

  const record = openRecord(visit, asked);
  record.upstream = upstream?.name;
  if (refused) noteRefusal(record, refused, passes ? 'would_refuse' : 'refused');
  closeRecord(visit, record);
  return passes
    ? { upstream, uri: ownSpelling(visit.view, uri) }
    : refusalError('resource', asked, refused ?? UNKNOWN, record.id);
}

async function judge(visit: Visit, uri: string): Promise<Refusal | undefined> {
  const plan = resourcePlan(visit, uri);
  const { memory } = await recallVisit(visit, plan.usesUserState);
  const decision = await inquire(visit, memory, 'fresh').ask<Decision>((situation) => decide(plan, situation));
  return decision.kind === 'refusal' ? decision : undefined;
}
