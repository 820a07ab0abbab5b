import { LRUCache } from 'lru-cache';
import type { Logger } from '../../telemetry/types.ts';

const CALLS_BEFORE_ADVICE = 3;
const LONGEST_NAME = 100;

/** Notices clients that get `live` lists but never list again, and tells the operator once per client name. */
export interface StaleLists {
  listed(session: string): void;
  /** `listChanged`: the client is being told, with this call, to list again. */
  called(session: string, clientName: string | undefined, listChanged: boolean): void;
}

export function createStaleLists(log: Logger): StaleLists {
  const callsSinceChange = new LRUCache<string, number>({ max: 10_000 });
  const advised = new LRUCache<string, true>({ max: 1000 });
  return {
    listed: (session) => void callsSinceChange.delete(session),
    called(session, clientName, listChanged) {
      const earlier = callsSinceChange.get(session);
      if (earlier === undefined && !listChanged) return;
      const calls = earlier === undefined ? 0 : earlier + 1;
      callsSinceChange.set(session, calls);

      const client = (clientName ?? '').slice(0, LONGEST_NAME);
      if (calls !== CALLS_BEFORE_ADVICE || advised.has(client)) return;
      advised.set(client, true);
      log.warn(
        { client },
        'this client keeps calling without listing again; `listing: stable` in the policy is the cure',
      );
    },
  };
}
