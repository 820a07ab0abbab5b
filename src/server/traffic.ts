import type { IncomingMessage, ServerResponse } from 'node:http';
import { InFlightSet } from '../common/in-flight-set.ts';
import { heapMemory } from '../common/memory.ts';
import type { Limits } from '../config/limits.ts';
import { createQuota, type Quota } from '../gate/quota.ts';
import { MemoryBudget } from './memory-budget.ts';
import { Responder } from './responder.ts';

/** How many keep-alive periods a reader may take nothing at all. */
const STALLED_PERIODS = 4;

/** The requests and responses that this replica has open. */
export interface Traffic {
  /** Requests whose body has arrived. One that never sends its body must not take another's place. */
  requests: Quota;
  /** How many bodies are still arriving. */
  arriving: number;
  streams: Quota;
  /** Each stage of a call has a budget of its own, so that calls which wait cannot keep out the one that they wait for. */
  bodies: MemoryBudget;
  states: MemoryBudget;
  results: MemoryBudget;
  /** Ways to end the standing streams, which would otherwise never finish. */
  standing: Set<() => void>;
  /** Once set, connections are not kept, so that clients turn to another replica. */
  draining: boolean;
  respondTo(request: IncomingMessage, response: ServerResponse): Responder;
  stop(): void;
}

export function createTraffic(limits: Limits): Traffic {
  const open = new InFlightSet<Responder>();
  const beat = setInterval(() => {
    for (const responder of open.all()) responder.beat();
  }, limits.keepAlive / 2).unref();
  const { total = Math.floor(heapMemory() / 4), perUser = Math.floor(total / 4) } = limits.memory;

  const traffic: Traffic = {
    requests: createQuota('limits.requests', limits.requests),
    arriving: 0,
    streams: createQuota('limits.streams', limits.streams),
    bodies: new MemoryBudget({ perUser, total }),
    states: new MemoryBudget({ perUser, total }),
    results: new MemoryBudget({ perUser, total }),
    standing: new Set(),
    draining: false,
    respondTo(request, response) {
      const responder = new Responder(request, response, limits.keepAlive * STALLED_PERIODS, traffic.results);
      if (traffic.draining) responder.headers.connection = 'close';
      responder.whenClosed(open.add(responder));
      return responder;
    },
    stop: () => clearInterval(beat),
  };
  return traffic;
}
