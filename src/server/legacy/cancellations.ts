import { LRUCache } from 'lru-cache';
import { InFlightSet } from '../../common/in-flight-set.ts';
import type { Bus, Topic } from '../../gate/bus.ts';
import { stringifyJson } from '../../mcp/json.ts';
import type { RequestId } from '../../mcp/protocol.ts';
import { digest } from '../../store/records.ts';
import type { LegacyChannel } from './channel.ts';

const CANCELLED: Topic<{ session: string; id: unknown }> = 'cancelled';

/** A cancellation comes in a request of its own, which any replica may get. */
export interface Cancellations {
  /** Lets the request be cancelled until the returned function is called. That may have happened since it arrived. */
  allow(channel: LegacyChannel, id: RequestId, arrivedAt: number): () => void;
  cancel(session: string, id: unknown): Promise<void>;
}

const keyOf = (session: string, id: unknown): string => digest(session, stringifyJson(id));

export function createCancellations(bus: Bus): Cancellations {
  const open = new InFlightSet<{ channel: LegacyChannel; id: RequestId }>();
  // A cancellation overtakes a request whose body is still arriving, or waits to be parsed.
  const unmatchedAt = new LRUCache<string, number>({ max: 10_000 });
  // Spares most requests the digest.
  let lastUnmatchedAt = 0;

  bus.on(CANCELLED, ({ session, id }) => {
    const [meant, other] = open
      .all()
      .filter((request) => request.channel.session === session && stringifyJson(request.id) === stringifyJson(id));
    // Two chats on one session may use the same id, and cancelling the wrong call is worse than cancelling none.
    if (other) return;
    if (meant) return meant.channel.cancel();
    lastUnmatchedAt = performance.now();
    unmatchedAt.set(keyOf(session, id), lastUnmatchedAt);
  });

  return {
    allow(channel, id, arrivedAt) {
      const cancelledAt = lastUnmatchedAt > arrivedAt && unmatchedAt.get(keyOf(channel.session, id));
      if (cancelledAt && cancelledAt > arrivedAt) channel.cancel();
      return open.add({ channel, id });
    },
    cancel: (session, id) => bus.emit(CANCELLED, { session, id }),
  };
}
