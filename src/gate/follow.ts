import { Inquiry, type Snapshot, userAudience } from '../engine/index.ts';
import type { ListKind, Message } from '../mcp/protocol.ts';
import { type Decision, decide, MAX_URI_LENGTH, normaliseUri, type Refusal, screenStray } from '../policy/index.ts';
import type { Audience, Upstream } from '../upstream/types.ts';
import { auditAccess } from './audit.ts';
import { CATALOG_CHANGED, listChanged, listsThatFollowState, stateChanged, upstreamSaid } from './changes.ts';
import { type RequestContext, withContext } from './context.ts';
import type { Endpoint } from './endpoint.ts';
import { readFact } from './facts.ts';
import { linkRouter } from './links.ts';
import { listsLive } from './list/mode.ts';
import { refusalError, UNKNOWN, URI_TOO_LONG } from './refusals.ts';
import { wants } from './relayed.ts';
import type { GateRequest, Reply } from './request.ts';
import { ownSpelling, resourcePlan } from './view/routes.ts';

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
  withContext(endpoint, request, async (context) => {
    const routes = await Promise.all(interests.uris.map(subscriptionRouter(context)));
    const watches = await Promise.all(
      routes.map((route) => 'upstream' in route && route.upstream.watch(route.uri, context.caller, notify)),
    );
    const stops = listen(context, interests.lists, notify);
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
  withContext(endpoint, request, async (context) => {
    const route = await subscriptionRouter(context)(uri);
    return 'upstream' in route ? undefined : route;
  });

function listen(context: RequestContext, lists: ListKind[], notify: (notification: Message) => void): (() => void)[] {
  const { endpoint, request, key, view } = context;
  const { bus } = endpoint.services;
  const tell = (changed: ListKind[]): void => {
    for (const kind of changed) if (lists.includes(kind)) notify(listChanged(kind));
  };

  const stops = [
    bus.on(
      CATALOG_CHANGED,
      (change) => endpoint.policy.upstreams.includes(change.upstream) && isAmong(context, change) && tell(change.lists),
    ),
  ];
  if (request.session) {
    const relay = ({ method, params = {} }: Message): void => {
      const screened = screenStray(endpoint.policy, params);
      if (screened) notify({ method, params: screened });
    };
    stops.push(bus.on(upstreamSaid(key.scope), (message) => wants(request.client, message) && relay(message)));
  }
  if (listsLive(context)) {
    const changing = listsThatFollowState(view);
    for (const audience of new Set([key.scope, key.partition, userAudience(context.endpoint.policy, key)])) {
      stops.push(bus.on(stateChanged(audience), ({ told }) => told !== request.session?.id && tell(changing)));
    }
  }
  return stops;
}

/** Whether a change concerns this stream. A stream with no conversation of its own hears of all its user's. */
const isAmong = ({ request, key }: RequestContext, { user, scope }: Audience): boolean =>
  user === undefined ||
  (user === request.identity.key && (scope === undefined || scope === key.scope || key.conversation.source === 'user'));

/**
 * A subscription is judged as a read would be, but uses up no limit and asks nobody. All those of one router share one
 * reading of the state.
 */
function subscriptionRouter(
  context: RequestContext,
): (asked: string) => Promise<{ upstream: Upstream; uri: string } | Reply> {
  const { services, request, key, state, view } = context;
  const { pace } = request.allowance.share;
  const { user } = request.identity;
  const routeLink = linkRouter(context);
  const loadings = new Map<boolean, Promise<Snapshot>>();

  async function judge(uri: string): Promise<Refusal | undefined> {
    const plan = resourcePlan(view, user, uri);
    const loading = loadings.get(plan.usesUserState) ?? state.load(plan.usesUserState);
    loadings.set(plan.usesUserState, loading);
    const { memory } = await loading;
    const given = {
      user,
      conversation: key.conversation,
      memory,
      now: services.clock.now(),
      listedName: view.listedName,
    };
    const inquiry = new Inquiry(given, { facts: { read: (fact) => readFact(context, fact) }, pace });
    const decision = await inquiry.ask<Decision>((situation) => decide(plan, situation));
    return decision.kind === 'refusal' ? decision : undefined;
  }

  return async (asked) => {
    if (asked.length > MAX_URI_LENGTH) return URI_TOO_LONG;
    const uri = normaliseUri(asked);
    const upstream = uri === undefined ? undefined : await routeLink(uri);
    const refused = uri === undefined || !upstream ? UNKNOWN : await judge(uri);
    const passes = uri !== undefined && upstream && !(refused && context.endpoint.policy.enforce);

    const decision = auditAccess(context, { name: asked, upstream }, refused, Boolean(passes));
    return passes
      ? { upstream, uri: ownSpelling(view, uri) }
      : refusalError('resource', asked, refused ?? UNKNOWN, decision);
  };
}
