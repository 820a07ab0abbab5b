import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Limits } from '../config/limits.ts';
import { Responder } from './responder.ts';

/** Counts what is open, per user and overall. */
export interface Quota {
  /** The name of the limit that is reached, or `undefined` if one more was counted. */
  take(user: string): string | undefined;
  release(user: string): void;
  count(): number;
}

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
  const open = new Set<Responder>();
  const beat = setInterval(() => {
    for (const responder of open) responder.beat();
  }, limits.keepAlive / 2).unref();

  const traffic: Traffic = {
    requests: createQuota('limits.requests', limits.requests),
    streams: createQuota('limits.streams', limits.streams),
    standing: new Set(),
    draining: false,
    respondTo(request, response) {
      const responder = new Responder(request, response);
      if (traffic.draining) responder.headers.connection = 'close';
      open.add(responder);
      response.on('close', () => {
        open.delete(responder);
        responder.closed();
      });
      return responder;
    },
    stop: () => clearInterval(beat),
  };
  return traffic;
}

function createQuota(name: string, cap: { perUser: number; total: number }): Quota {
  const byUser = new Map<string, number>();
  let total = 0;
  return {
    take(user) {
      const held = byUser.get(user) ?? 0;
      if (total >= cap.total) return `${name}.total`;
      if (held >= cap.perUser) return `${name}.perUser`;
      byUser.set(user, held + 1);
      total++;
      return undefined;
    },
    release(user) {
      const held = (byUser.get(user) ?? 1) - 1;
      if (held > 0) byUser.set(user, held);
      else byUser.delete(user);
      total--;
    },
    count: () => total,
  };
}
