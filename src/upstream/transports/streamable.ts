import { within } from '../../common/within.ts';
import { type JsonObject, stringifyJson } from '../../mcp/json.ts';
import { MODERN_VERSION } from '../../mcp/protocol.ts';
import type { Sender } from '../context.ts';
import { Fault } from '../fault.ts';
import { createCommonStream } from './common-stream.ts';
import { type Endpoint, type Session, sessionHeaders } from './endpoint.ts';
import type { Abort } from './http-client.ts';
import type { HttpListener } from './http-exchange.ts';
import { deliver } from './parse.ts';
import { errorAnswer, statusFault } from './refusals.ts';
import type { Delivery, Inbox, Receiver, Transport } from './types.ts';

/** How long a stream may stay open after its answer, in the hope of using its socket again. */
const LINGER_MS = 1000;
const MIN_RETRY_MS = 50;
const UNANSWERED = 'The upstream ended its response without an answer';

/** Streamable HTTP, of any version. The answer to `initialize` sets `session.id`. Closing leaves the session alive. */
export function streamableTransport(endpoint: Endpoint, session: Session, inbox: Inbox): Transport {
  const stream = createCommonStream(endpoint, session, inbox);
  return {
    kind: 'http',
    send: (message, sender, receiver, headers) => post(endpoint, session, message, sender, receiver, headers),
    listen: stream.listen,
    close: async () => stream.close(),
  };
}

/** Tells the upstream that it can forget the session, and does not care what it says. */
export async function endSession({ http }: Endpoint, session: Session, { identity }: Sender): Promise<void> {
  let abort: Abort | undefined;
  const answered = new Promise<unknown>((end) => {
    const request = { method: 'DELETE', headers: sessionHeaders(session, '*/*'), identity } as const;
    abort = http.request(request, { event: () => undefined, refused: end, end });
  });
  await within(LINGER_MS, answered);
  abort?.();
}

function post(
  { http, context }: Endpoint,
  session: Session,
  message: JsonObject,
  { identity }: Sender,
  receiver: Receiver,
  extraHeaders: Record<string, string> | undefined,
): Delivery {
  let awaitsAnswer = message.method !== undefined && message.id !== undefined;
  let open = false;
  let resumed = false;
  let lastEventId = '';
  let retryMs = MIN_RETRY_MS;
  let timer: NodeJS.Timeout | undefined;

  const reader = { message: receiver.message, unreadable: receiver.end };
  const listener: HttpListener = {
    opened(headers, isStream) {
      open = isStream;
      if (message.method === 'initialize') session.id ??= headers['mcp-session-id']?.toString();
    },
    event({ id, event, data }) {
      lastEventId = id ?? lastEventId;
      return !event || event === 'message' ? deliver(data, context, reader) : undefined;
    },
    retry(ms) {
      retryMs = Math.max(Math.min(ms, context.silenceMs), MIN_RETRY_MS);
    },
    refused(status, text) {
      const sessionLost = status === 404 && session.id !== undefined;
      const answer = awaitsAnswer && !sessionLost && errorAnswer(status, text, message.id, context.limits.jsonDepth);
      if (answer && !resumed) void receiver.message(answer);
      else listener.end(statusFault(status, text, session.id !== undefined));
    },
    end(fault) {
      clearTimeout(timer);
      const resumable = open && lastEventId && session.protocolVersion !== MODERN_VERSION && !fault?.pastLimit;
      open = false;
      if (!awaitsAnswer) receiver.end(fault);
      else if (resumable) timer = setTimeout(resume, retryMs);
      else if (fault && (!resumed || fault.pastLimit)) receiver.end(fault);
      else receiver.end(new Fault('unknown', UNANSWERED, { cause: fault, status: 200 }));
    },
  };

  function resume(): void {
    resumed = true;
    const headers = { ...sessionHeaders(session, 'text/event-stream'), 'last-event-id': lastEventId };
    abort = http.request({ method: 'GET', headers, identity }, listener);
  }

  const headers = Object.assign(sessionHeaders(session, 'application/json, text/event-stream'), extraHeaders);
  headers['content-type'] = 'application/json';
  const lasting = message.method === 'subscriptions/listen';
  let abort = http.request({ method: 'POST', headers, body: stringifyJson(message), identity, lasting }, listener);

  return {
    release() {
      awaitsAnswer = false;
      clearTimeout(timer);
      if (open) timer = setTimeout(abort, LINGER_MS);
    },
    abort() {
      clearTimeout(timer);
      return abort() || resumed;
    },
  };
}
