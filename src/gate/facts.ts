import { within } from '../common/within.ts';
import { Inquiry } from '../engine/index.ts';
import { stringifyJson } from '../mcp/json.ts';
import type { FactReading, FactRequest, Memory } from '../policy/index.ts';
import type { Upstream, UpstreamRequest } from '../upstream/types.ts';
import { connectionRefusal, remedyForFact } from './accounts.ts';
import { stateChanged } from './changes.ts';
import type { RequestContext } from './context.ts';
import type { CachedFact } from './fact-cache.ts';
import { NO_CLIENT } from './relayed.ts';
import { routeResource, routeTool } from './view/routes.ts';

const READ_TIMEOUT_MS = 10_000;
/** How long a list or a hint waits for a fact before it goes on without the tools that need it. */
const PATIENCE_MS = 2000;

const TOO_SLOW: FactReading = { unavailable: 'the upstream did not answer in time' };

/** The inquiry behind a list or a hint. Unlike a call, it may use a fact as old as its `refresh`. */
export function inquireForList(context: RequestContext, memory: Memory): Inquiry {
  const { services, request, key, view } = context;
  const { pace } = request.allowance.share;
  const { user } = request.identity;
  return new Inquiry(
    { user, conversation: key.conversation, memory, now: services.clock.now(), listedName: view.listedName },
    { facts: { read: (fact) => readForList(context, fact), recent: (fact) => cached(context, fact) }, pace },
  );
}

/**
 * Brings up to date what lists know of the facts that a call was judged on, and says whether any has changed. If the
 * call may itself have changed them, they are read once more.
 */
export async function refreshFacts(
  context: RequestContext,
  readings: Map<string, FactReading>,
  again: boolean,
): Promise<boolean> {
  const changes = [...readings].map(async ([key, judgedOn]) => {
    const known = context.services.facts.values.peek(cacheKey(context, key));
    if (!known) return false;
    const reading = again ? await readForList(context, known.fact) : judgedOn;
    return keep(context, known.fact, reading).text !== known.text;
  });
  return (await Promise.all(changes)).includes(true);
}

function keep(context: RequestContext, fact: FactRequest, reading: FactReading): CachedFact {
  const kept = { fact, reading, text: stringifyJson(reading), readAt: Date.now() };
  context.services.facts.values.set(cacheKey(context, fact.key), kept);
  return kept;
}

const cacheKey = ({ key, endpoint }: RequestContext, fact: string): string =>
  key.scope + endpoint.policy.revision + fact;

function cached(context: RequestContext, fact: FactRequest): FactReading | undefined {
  const known = context.services.facts.values.get(cacheKey(context, fact.key));
  return known && Date.now() - known.readAt < fact.refreshMs ? known.reading : undefined;
}

async function readForList(context: RequestContext, fact: FactRequest): Promise<FactReading> {
  const { facts, bus } = context.services;
  const { pending, slow } = facts;
  const key = cacheKey(context, fact.key);
  const name = `${context.key.partition}:${fact.name}`;
  const askedAt = Date.now();

  const reading =
    pending.get(key) ??
    readFact(context, fact).then((reading) => {
      pending.delete(key);
      keep(context, fact, reading);
      // A list was sent without this slow fact, so tell the client to list again.
      if (slow.has(name) && 'result' in reading) void bus.emitHere(stateChanged(context.key.scope), {});
      if (Date.now() - askedAt < PATIENCE_MS) slow.delete(name);
      return reading;
    });
  pending.set(key, reading);

  const inTime = slow.has(name) ? undefined : await within(PATIENCE_MS, reading);
  if (!inTime) slow.set(name, true);
  return inTime ?? TOO_SLOW;
}

export async function readFact(context: RequestContext, { source }: FactRequest): Promise<FactReading> {
  const { view, caller, endpoint, key } = context;
  const { channel } = context.request;
  let upstream: Upstream | undefined;
  let request: UpstreamRequest;
  if ('tool' in source) {
    const route = routeTool(view, source.tool, source.upstream);
    upstream = route?.upstream;
    if (upstream && endpoint.services.blocks.hasTool(upstream.publicName(source.tool), source.tool, upstream.name)) {
      return { unavailable: 'an operator has blocked its tool', answered: true };
    }
    request = { method: 'tools/call', params: { name: source.tool, arguments: source.args }, tool: route?.tool };
  } else {
    upstream = routeResource(view, source.resource);
    request = { method: 'resources/read', params: { uri: source.resource } };
  }
  if (!upstream) return { unavailable: 'not exactly one upstream offers it', remedy: remedyForFact(context, source) };

  // A fact is held as long as its call is, so it counts like the call's result.
  const exchange = upstream.send(request, caller, { ...NO_CLIENT, received: (piece) => channel.received?.(piece) });
  const outcome = await within(READ_TIMEOUT_MS, exchange.outcome);
  if (!outcome) {
    exchange.cancel();
    return TOO_SLOW;
  }
  if (outcome.restarted) endpoint.services.facts.restarted.set(key.scope, true);
  if ('failure' in outcome) {
    const remedy = outcome.need && upstream.accounts && connectionRefusal(context, upstream.accounts, outcome.need);
    return { unavailable: outcome.message, remedy };
  }
  if ('error' in outcome)
    return { unavailable: `the upstream answered with error ${outcome.error.code}`, answered: true };
  if (outcome.result.resultType === 'input_required') return { unavailable: 'the upstream asked for input' };
  return { result: outcome.result };
}
