import type { IncomingMessage, ServerResponse } from 'node:http';
import { Roster } from '../common/roster.ts';
import type { Limits } from '../config/limits.ts';
import { createQuota, type Quota } from '../gate/quota.ts';
import { Responder } from './responder.ts';

/** How many keep-alive periods a reader may take nothing at all. */
const STALLED_PERIODS = 4;

/** The responses that this replica has open. */
export interface Traffic {
  requests: Quota;
  streams: Quota;
  /** Ways to end the standing streams, which would otherwise never finish. */
  standing: Set<() => void>;
  /** Once set, connections are not kept, so that clients turn to another replica. */
  draining: boolean;
  respondTo(request: IncomingMessage, response: ServerResponse): Responder;
  stop(): void;
}

export function createTraffic(limits: Limits): Traffic {
  const open = new Roster<Responder>();
  const beat = setInterval(() => {
    for (const responder of open.all()) responder.beat();
  }, limits.keepAlive / 2).unref();

  const traffic: Traffic = {
    requests: createQuota('limits.requests', limits.requests),
    streams: createQuota('limits.streams', limits.streams),
    standing: new Set(),
    draining: false,
    respondTo(request, response) {
      const responder = new Responder(request, response, limits.keepAlive * STALLED_PERIODS);
      if (traffic.draining) responder.headers.connection = 'close';
      responder.whenClosed(open.add(responder));
      return responder;
    },
    stop: () => clearInterval(beat),
  };
  return traffic;
}
