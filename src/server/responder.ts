import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { type JsonObject, stringifyJson } from '../mcp/json.ts';
import type { Answer, Message, RequestId } from '../mcp/protocol.ts';

/** How much may wait for a reader whose source cannot be paused. */
const BACKLOG_BYTES = 2 ** 20;

const UNREAD_BODY_MS = 1000;

const STREAM_HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
};

/** One HTTP response. It is plain JSON unless something has to be sent before the answer, which makes it a stream. */
export class Responder {
  /** Whether the client accepts a stream. */
  readonly streams: boolean;
  /** Whether the connection closed before the response was whole. */
  gone = false;
  readonly headers: OutgoingHttpHeaders = {};

  readonly #request: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #streamOnly: boolean;
  readonly #stalledMs: number;
  /** Absent once closed. */
  #onClose: (() => void)[] | undefined = [];
  #drained?: { promise: Promise<void>; resolve(): void };
  #silentBeats = 0;
  #watchesReader = false;

  /** A reader who takes nothing for `stalledMs` is cut off. */
  constructor(request: IncomingMessage, response: ServerResponse, stalledMs: number) {
    const accept = request.headers.accept?.toLowerCase() ?? '';
    this.streams = accept.includes('text/event-stream');
    this.#streamOnly = this.streams && !accept.includes('application/json') && !accept.includes('*/*');
    this.#request = request;
    this.#response = response;
    this.#stalledMs = stalledMs;

    const close = (): void => this.#close();
    if (request.socket.destroyed) close();
    response.on('close', close);
    // A response that is queued behind another on its connection is not told when that closes.
    if (!response.socket) {
      request.socket.setMaxListeners(0).on('close', close);
      this.whenClosed(() => request.socket.off('close', close));
    }
  }

  get ended(): boolean {
    return this.gone || this.#response.writableEnded;
  }

  /** Calls `listener` once the client has the whole response or the connection has closed, which may be at once. */
  whenClosed(listener: () => void): void {
    if (this.#onClose) this.#onClose.push(listener);
    else listener();
  }

  /** Sends the answer, and ends. Once a stream has begun, `status` can no longer be told. */
  answer(id: RequestId | null, answer: Answer, status = 200): void {
    const body =
      'error' in answer ? { jsonrpc: '2.0', id, error: answer.error } : { jsonrpc: '2.0', id, result: answer.result };
    if (this.ended) return;
    if (this.#response.headersSent || (this.#streamOnly && status === 200)) {
      this.open();
      this.#response.end(event(body));
      return;
    }
    const text = stringifyJson(body);
    this.headers['content-type'] = 'application/json';
    this.headers['content-length'] = Buffer.byteLength(text);
    this.#response.writeHead(status, this.headers).end(text);
  }

  /** Ends with no answer. */
  end(status: number): void {
    if (this.ended) return;
    if (!this.#response.headersSent) this.#response.writeHead(status, { ...this.headers, 'content-length': 0 });
    this.#response.end();
  }

  open(): void {
    if (this.#response.headersSent) return;
    this.#response.writeHead(200, { ...this.headers, ...STREAM_HEADERS });
  }

  /** Sends a notification or a request. A returned promise is pending while the client reads too slowly. */
  send(message: Message & { id?: RequestId }): Promise<void> | undefined {
    return this.#write(event({ jsonrpc: '2.0', ...message }));
  }

  /** Like `send`, for a source that cannot be paused: a reader who falls too far behind is cut off. */
  push(message: Message): void {
    if (this.#response.writableLength > BACKLOG_BYTES) this.#response.destroy();
    else void this.send(message);
  }

  comment(): void {
    void this.#write(':\n\n');
  }

  /** Called twice in each keep-alive period. */
  beat(): void {
    const response = this.#response;
    if (response.writableLength > 0) {
      // Only the socket's own timeout sees a reader's progress within one large write.
      if (!this.#watchesReader) response.setTimeout(this.#stalledMs, () => response.destroy());
      this.#watchesReader = true;
    } else if (this.#request.complete && ++this.#silentBeats > 1 && (this.streams || response.headersSent)) {
      // Not while the body still arrives: a comment settles the status and the headers.
      this.comment();
    }
  }

  #close(): void {
    const listeners = this.#onClose;
    if (!listeners) return;
    this.#onClose = undefined;
    this.gone = !this.#response.writableEnded;
    this.#drained?.resolve();
    // Node reads the rest of a refused body, so that its sender gets to see the answer. That must not go on for ever.
    if (!this.#request.complete) setTimeout(hangUpIfUnread, UNREAD_BODY_MS, this.#request).unref();
    for (const listener of listeners) listener();
  }

  #write(text: string): Promise<void> | undefined {
    if (this.ended) return undefined;
    this.open();
    this.#silentBeats = 0;
    if (this.#response.write(text)) return undefined;
    if (!this.#drained) {
      let resolve = (): void => {};
      const promise = new Promise<void>((settle) => {
        resolve = settle;
      });
      this.#drained = { promise, resolve };
      this.#response.once('drain', () => {
        this.#drained = undefined;
        resolve();
      });
    }
    return this.#drained.promise;
  }
}

const event = (body: JsonObject): string => `event: message\ndata: ${stringifyJson(body)}\n\n`;

function hangUpIfUnread(request: IncomingMessage): void {
  if (!request.complete) request.socket.destroy();
}
