import { LRUCache } from 'lru-cache';
import { within } from '../common/within.ts';
import { stringifyJson } from '../mcp/json.ts';
import type { FactReading, FactRequest, Memory, NeedsFacts, Situation } from '../policy/index.ts';
import type { Upstream, UpstreamRequest } from '../upstream/types.ts';
import { stateChanged } from './changes.ts';
import { NO_CLIENT } from './relayed.ts';
import { routeResource, routeTool } from './view/routes.ts';
import type { Visit } from './visit.ts';

const READ_TIMEOUT_MS = 10_000;
/** How long a list or a hint waits for a fact before it goes on without the tools that need it. */
const PATIENCE_MS = 2000;
const CACHE_CHARACTERS = 16 * 2 ** 20;
const ENTRY_OVERHEAD = 400;
const MOST_MARKS = 10_000;

const TOO_SLOW: FactReading = { unavailable: 'the upstream did not answer in time' };

interface Cached {
  fact: FactRequest;
  reading: FactReading;
  text: string;
  readAt: number;
}

/** What lists and hints have read, per conversation. */
export interface FactCache {
  values: LRUCache<string, Cached>;
  pending: Map<string, Promise<FactReading>>;
  /** Facts that last took longer than lists will wait, per user. */
  slow: LRUCache<string, true>;
  /** Conversations whose upstream session was found lost by the read of a fact, until a hint has said so. */
  restarted: LRUCache<string, true>;
}

export const createFactCache = (): FactCache => ({
  values: new LRUCache({
    maxSize: CACHE_CHARACTERS,
    sizeCalculation: ({ text }, key) => text.length + key.length + ENTRY_OVERHEAD,
  }),
  pending: new Map(),
  slow: new LRUCache({ max: MOST_MARKS }),
  restarted: new LRUCache({ max: MOST_MARKS }),
});

/** Puts questions to the policy, reading the facts that they turn out to need. */
export interface Inquiry {
  situation: Situation;
  /** The facts that had to be read, by key. */
  readings: Map<string, FactReading>;
  ask<T extends { kind: string }>(question: (situation: Situation) => T | NeedsFacts): T | Promise<T>;
}

/** For a call, facts are `fresh`. Lists and hints take `recent` ones. */
export function inquire(visit: Visit, memory: Memory, age: 'fresh' | 'recent'): Inquiry {
  const readings = new Map<string, FactReading>();
  const situation: Situation = {
    user: visit.request.identity.user,
    conversation: visit.place.conversation,
    memory,
    now: Date.now(),
    listedName: visit.view.listedName,
    fact: (fact) => readings.get(fact.key) ?? (age === 'recent' ? cached(visit, fact) : undefined),
  };
  const read = age === 'fresh' ? readFact : readForList;
  function ask<T extends { kind: string }>(question: (situation: Situation) => T | NeedsFacts): T | Promise<T> {
    const answer = question(situation);
    if (answer.kind !== 'needs') return answer as T;
    const reads = (answer as NeedsFacts).facts.map(async (fact) => readings.set(fact.key, await read(visit, fact)));
    return Promise.all(reads).then(() => ask(question));
  }
  return { situation, readings, ask };
}

/**
 * Brings up to date what lists know of the facts that a call was judged on, and says whether any has changed. If the
 * call may itself have changed them, they are read once more.
 */
export async function refreshFacts(visit: Visit, readings: Map<string, FactReading>, again: boolean): Promise<boolean> {
  const changes = [...readings].map(async ([key, judgedOn]) => {
    const known = visit.endpoint.services.facts.values.peek(cacheKey(visit, key));
    if (!known) return false;
    const reading = again ? await readForList(visit, known.fact) : judgedOn;
    return keep(visit, known.fact, reading).text !== known.text;
  });
  return (await Promise.all(changes)).includes(true);
}

function keep(visit: Visit, fact: FactRequest, reading: FactReading): Cached {
  const kept = { fact, reading, text: stringifyJson(reading), readAt: Date.now() };
  visit.endpoint.services.facts.values.set(cacheKey(visit, fact.key), kept);
  return kept;
}

const cacheKey = ({ place, endpoint }: Visit, key: string): string => place.scope + endpoint.policy.revision + key;

function cached(visit: Visit, fact: FactRequest): FactReading | undefined {
  const known = visit.endpoint.services.facts.values.get(cacheKey(visit, fact.key));
  return known && Date.now() - known.readAt < fact.refreshMs ? known.reading : undefined;
}

async function readForList(visit: Visit, fact: FactRequest): Promise<FactReading> {
  const { facts, bus } = visit.endpoint.services;
  const { pending, slow } = facts;
  const key = cacheKey(visit, fact.key);
  const name = `${visit.place.partition}:${fact.name}`;
  const askedAt = Date.now();

  const reading =
    pending.get(key) ??
    readFact(visit, fact).then((reading) => {
      pending.delete(key);
      keep(visit, fact, reading);
      // A list has gone out without it.
      if (slow.has(name) && 'result' in reading) void bus.emitHere(stateChanged(visit.place.scope), {});
      if (Date.now() - askedAt < PATIENCE_MS) slow.delete(name);
      return reading;
    });
  pending.set(key, reading);

  const inTime = slow.has(name) ? undefined : await within(PATIENCE_MS, reading);
  if (!inTime) slow.set(name, true);
  return inTime ?? TOO_SLOW;
}

async function readFact({ view, caller, endpoint, place }: Visit, { source }: FactRequest): Promise<FactReading> {
  let upstream: Upstream | undefined;
  let request: UpstreamRequest;
  if ('tool' in source) {
    const route = routeTool(view, source.tool, source.upstream);
    upstream = route?.upstream;
    request = { method: 'tools/call', params: { name: source.tool, arguments: source.args }, tool: route?.tool };
  } else {
    upstream = routeResource(view, source.resource);
    request = { method: 'resources/read', params: { uri: source.resource } };
  }
  if (!upstream) return { unavailable: 'not exactly one upstream offers it' };

  const exchange = upstream.send(request, caller, NO_CLIENT);
  const outcome = await within(READ_TIMEOUT_MS, exchange.outcome);
  if (!outcome) {
    exchange.cancel();
    return TOO_SLOW;
  }
  if (outcome.restarted) endpoint.services.facts.restarted.set(place.scope, true);
  if ('failure' in outcome) return { unavailable: outcome.message };
  if ('error' in outcome) return { unavailable: `the upstream answered with error ${outcome.error.code}` };
  if (outcome.result.resultType === 'input_required') return { unavailable: 'the upstream asked for input' };
  return { result: outcome.result };
}
