import { Overloaded } from '../common/overloaded.ts';
import { BLOCKS_CHANGED, isBlocked } from '../gate/blocked.ts';
import { listChanged, RELOADED } from '../gate/changes.ts';
import { type Following, follow, type Interests } from '../gate/follow.ts';
import type { GateRequest } from '../gate/request.ts';
import { ErrorCode, type Message } from '../mcp/protocol.ts';
import { stillAdmits } from '../runtime/routes.ts';
import { type Exchange, malformed } from './exchange.ts';

const MOST_SUBSCRIPTIONS = 256;

export interface StreamPlan {
  /** What to follow. It is asked again on `renew`; `undefined` ends the stream. */
  wanted(): Promise<{ request: GateRequest; interests: Interests } | undefined>;
  /** Begins the response, knowing which resources are followed. */
  begin(uris: string[]): void;
  send(notification: Message): void;
  /** Ends the response in good order. */
  end(): void;
}

export interface StandingStream {
  /** Follows what the plan wants now, under the policy now in force. */
  renew(): Promise<void>;
}

/** A stream of notifications that lasts until the client leaves, it idles, its token expires or the gateway stops. */
export function openStandingStream(exchange: Exchange, plan: StreamPlan): StandingStream {
  const { runtime, traffic, identity, responder, route } = exchange;
  const { bus, limits } = runtime.services;
  const full = traffic.streams.take(identity.key);
  if (full) throw new Overloaded(full);

  let following: Following | undefined;
  let interests: Interests | undefined;
  let renewed = Promise.resolve();
  let timer: NodeJS.Timeout | undefined;

  function stayOpen(): void {
    clearTimeout(timer);
    const untilExpiry = (identity.expiresAt ?? Number.POSITIVE_INFINITY) - Date.now();
    timer = setTimeout(plan.end, Math.min(limits.streams.idle, untilExpiry));
  }

  function notify(notification: Message): void {
    if (!following || responder.ended) return;
    stayOpen();
    plan.send(notification);
  }

  async function refollow(): Promise<void> {
    const current = runtime.routeAt(route.endpoint.policy.path);
    const isWelcome = stillAdmits(route, current, identity) && !isBlocked(runtime.blocks, identity);
    const wanted = isWelcome && !responder.ended ? await plan.wanted() : undefined;
    if (!current || !wanted) return plan.end();

    const previous = following;
    // While the two overlap, only one of them is heard.
    let next: Following | undefined;
    // A stream holds state only while its subscriptions are judged.
    const state = traffic.states.open(identity.key);
    const hold = (bytes: number) => traffic.states.growInTime(state, bytes, limits);
    const request = { ...wanted.request, allowance: { share: exchange.allowance.share, hold } };
    next = await follow(current.endpoint, request, wanted.interests, (notification) => {
      if (next && next === following) notify(notification);
    }).finally(() => traffic.states.release(state));
    following = next;
    interests = wanted.interests;
    previous?.stop();
    if (responder.ended) following.stop();
    else if (!previous) plan.begin(following.uris);
  }

  function renew(): Promise<void> {
    const renewal = renewed.then(refollow);
    renewed = renewal.catch(() => following && plan.end());
    return renewal;
  }

  const stopListening = bus.on(RELOADED, async () => {
    await renew();
    for (const kind of interests?.lists ?? []) notify(listChanged(kind));
  });
  responder.whenClosed(bus.on(BLOCKS_CHANGED, () => isBlocked(runtime.blocks, identity) && plan.end()));
  traffic.standing.add(plan.end);
  stayOpen();
  responder.whenClosed(() => {
    traffic.streams.release(identity.key);
    traffic.standing.delete(plan.end);
    clearTimeout(timer);
    following?.stop();
    stopListening();
  });
  return { renew };
}

export function checkSubscriptionCount(uris: string[]): void {
  if (uris.length <= MOST_SUBSCRIPTIONS) return;
  throw malformed(`At most ${MOST_SUBSCRIPTIONS} resources can be followed at once`, ErrorCode.invalidParams);
}
