import { within } from '../../common/within.ts';
import type { Sender } from '../context.ts';
import { type Endpoint, type Session, sessionHeaders } from './endpoint.ts';
import type { Abort } from './http-client.ts';
import { deliver } from './parse.ts';
import type { Inbox, StreamState, Transport } from './types.ts';

/** Past this many, a stream is opened only for those who need one. */
const SPARE_STREAMS = 256;
const IDLE_MS = 120_000;
/** Some servers hold back their headers until the first event. */
const OPENING_MS = 250;
/** The pause after a refusal that may pass, such as the 409 for a stream that another replica holds. */
const RETRY_MS = 1000;
const NOT_OFFERED = new Set([400, 404, 405, 406, 501]);

/** The GET stream of a 2025-era session, on which a server says what belongs to no request. Closed when idle. */
export function createCommonStream(
  { http, streams, context }: Endpoint,
  session: Session,
  inbox: Inbox,
): Required<Pick<Transport, 'listen'>> & { close(): void } {
  let abort: Abort | undefined;
  let opening: Promise<StreamState> | undefined;
  let idle: NodeJS.Timeout | undefined;
  let retryAt = 0;

  function state(): StreamState {
    if (abort) return 'open';
    return streams.offered && Number.isFinite(retryAt) ? 'later' : 'never';
  }

  function close(): void {
    if (!abort) return;
    abort();
    abort = undefined;
    streams.open--;
    clearTimeout(idle);
  }

  function open({ identity }: Sender, settled: () => void): void {
    streams.open++;
    idle = setTimeout(() => (inbox.inUse() ? idle?.refresh() : close()), IDLE_MS).unref();
    const end = (): void => {
      close();
      settled();
      inbox.interrupted();
    };
    const refused = (status: number): void => {
      if (status === 405) streams.offered = false;
      retryAt = NOT_OFFERED.has(status) ? Number.POSITIVE_INFINITY : Date.now() + RETRY_MS;
      end();
    };
    abort = http.request(
      { method: 'GET', headers: sessionHeaders(session, 'text/event-stream'), identity, lasting: true },
      {
        opened: (_headers, isStream) => (isStream ? settled() : refused(406)),
        event({ data }) {
          if (data) idle?.refresh();
          return deliver(data, context, inbox);
        },
        refused,
        end,
      },
    );
  }

  return {
    close,
    listen(sender, needed) {
      if (abort) {
        idle?.refresh();
        return opening ?? 'open';
      }
      const cap = needed ? context.limits.streams.total : Math.min(SPARE_STREAMS, context.limits.streams.total);
      if (!streams.offered || streams.open >= cap || Date.now() < retryAt) return state();
      opening = within(OPENING_MS, new Promise<void>((settled) => open(sender, settled))).then(() => {
        opening = undefined;
        return state();
      });
      return opening;
    },
  };
}
