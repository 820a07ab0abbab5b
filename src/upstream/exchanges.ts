import { LRUCache } from 'lru-cache';
import type { Connector } from './connectors/types.ts';
import type { Context } from './context.ts';
import type { Connection } from './eras/types.ts';
import { explain, Fault } from './fault.ts';
import type { Call, Reply } from './link/call.ts';
import type { Caller, Outcome, Relay, Upstream, UpstreamRequest } from './types.ts';

export interface Exchanges extends Pick<Upstream, 'send'> {
  /** Refuses new requests, and resolves when those in flight have ended. */
  drain(): Promise<void>;
}

interface Progress {
  /** Absent until the request is sent, and again when it is to be sent anew. */
  call?: Call;
  /** Each may cost one more attempt: a server of another era can have forgotten a stored session too. */
  outdated?: ('era' | 'session')[];
  cancelled?: boolean;
  restarted?: boolean;
}

const REMEMBERED_SCOPES = 10_000;
const CANCELLED: Outcome = { failure: 'not_sent', message: 'The request was cancelled' };
const CLOSED: Outcome = { failure: 'not_sent', message: 'The upstream has been closed' };

/** Callers' requests. One is sent again only when the upstream turned it away for an outdated session or era. */
export function createExchanges(connector: Connector, context: Context, onTrouble: () => void): Exchanges {
  const lastUsed = new LRUCache<string, { id: string; until: number }>({ max: REMEMBERED_SCOPES });
  let inFlight = 0;
  let drained: (() => void) | undefined;

  /** Whether this conversation's last request went to another session or process. */
  function hasMoved({ id }: Connection, { scope, keepMs }: Caller): boolean {
    if (id === undefined) return false;
    const now = Date.now();
    const last = lastUsed.get(scope);
    lastUsed.set(scope, { id, until: now + keepMs });
    return last !== undefined && last.id !== id && now < last.until;
  }

  async function attempt(request: UpstreamRequest, caller: Caller, relay: Relay, progress: Progress): Promise<Reply> {
    const connecting = connector.connect(caller);
    const connection = connecting instanceof Promise ? await connecting : connecting;
    connection.holds++;
    try {
      const preparing = connection.prepare?.(caller);
      if (preparing) await preparing;
      if (progress.cancelled) return new Fault('not_sent', 'The request was cancelled');
      if (hasMoved(connection, caller)) progress.restarted = true;
      progress.call = connection.request(request, { sender: caller, relay, silenceMs: context.silenceMs });
      const reply = await progress.call.reply;
      if (reply instanceof Fault && reply.silent) void connector.doubt?.(connection, caller);
      if (reply instanceof Fault && reply.gone) {
        const what = connection.id === undefined ? 'era' : 'session';
        if (isOutdated(reply) && !progress.outdated?.includes(what)) progress.call = undefined;
        progress.outdated = [...(progress.outdated ?? []), what];
        progress.restarted ||= what === 'session';
        connector.discard(connection, caller);
        onTrouble();
      }
      return connection.translate(reply, request);
    } finally {
      connection.holds--;
    }
  }

  async function run(request: UpstreamRequest, caller: Caller, relay: Relay, progress: Progress): Promise<Outcome> {
    let reply: Reply;
    inFlight++;
    try {
      do reply = await attempt(request, caller, relay, progress);
      while (!progress.call && isOutdated(reply));
    } catch (error) {
      // Whatever became of a handshake, the request itself has not gone out.
      const { message, cause } =
        error instanceof Fault ? error : { message: 'The upstream could not be used', cause: error };
      reply = new Fault('not_sent', message, { cause });
    }
    if (--inFlight === 0) drained?.();
    if (reply instanceof Fault && !progress.cancelled) {
      context.log.warn({ method: request.method, error: explain(reply) }, 'A request to the upstream failed');
      if (reply.cause || (reply.status ?? 0) >= 500) onTrouble();
    }
    const outcome = reply instanceof Fault ? { failure: reply.failure, message: reply.message } : reply;
    return progress.restarted ? { ...outcome, restarted: true } : outcome;
  }

  return {
    send(request, caller, relay) {
      if (drained) return { outcome: Promise.resolve(CLOSED), cancel: () => undefined };
      const progress: Progress = {};
      let settle: (outcome: Outcome) => void;
      const outcome = new Promise<Outcome>((resolve) => {
        settle = resolve;
        void run(request, caller, relay, progress).then(resolve);
      });
      return {
        outcome,
        cancel() {
          progress.cancelled = true;
          if (progress.call) progress.call.cancel();
          else settle(CANCELLED);
        },
      };
    },
    drain: () =>
      new Promise((resolve) => {
        drained = resolve;
        if (inFlight === 0) resolve();
      }),
  };
}

const isOutdated = (reply: Reply): boolean =>
  reply instanceof Fault && reply.failure === 'not_sent' && reply.gone === true;
