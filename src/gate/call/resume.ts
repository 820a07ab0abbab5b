import type { JsonObject } from '../../mcp/json.ts';
import type { Message } from '../../mcp/protocol.ts';
import type { Topic } from '../bus.ts';
import { refusal } from '../refusals.ts';
import type { Reply } from '../request.ts';
import type { Call } from './call.ts';
import { tellRefusal } from './tell.ts';

export const HEARTBEAT_MS = 2500;
const HOLDER_LOST = refusal(
  'unavailable',
  'The gateway lost the call while it waited for an answer. It may have worked: check before you repeat it.',
);

/** A retry that has the answers for a parked call, and now waits for its reply. */
export interface Resumption {
  round: string;
  answers: JsonObject;
  progressToken?: unknown;
}

/** To the replica that holds the call. `null` gives the call up. */
export const parkedCall = (id: string): Topic<Resumption | null> => `parked:${id}`;
/** From that replica. An empty event says that it is still alive. */
export const waitingRound = (id: string): Topic<{ notification?: Message; reply?: Reply }> => `round:${id}`;

export const abandonParked = (call: Call, parked: string): Promise<void> =>
  call.visit.endpoint.services.bus.emit(parkedCall(parked), null);

/** Hands the client's answers to whichever replica holds the call, and relays what comes of it. */
export function resumeParked(call: Call, parked: string): Promise<Reply> {
  const { endpoint, request } = call.visit;
  const { bus } = endpoint.services;
  const round = call.audit.id;
  call.channel.onCancel = () => void abandonParked(call, parked);

  return new Promise((resolve) => {
    const finish = (reply: Reply | Promise<Reply>): void => {
      clearTimeout(silence);
      stopListening();
      resolve(reply);
    };
    const silence = setTimeout(() => finish(tellRefusal(call, HOLDER_LOST)), 4 * HEARTBEAT_MS);
    const stopListening = bus.on(waitingRound(round), ({ notification, reply }) => {
      silence.refresh();
      return reply ? finish(reply) : notification && call.channel.notify(notification);
    });
    const answers = (request.params.inputResponses ?? {}) as JsonObject;
    void bus.emit(parkedCall(parked), { round, answers, progressToken: request.meta.progressToken });
  });
}
