import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Share } from '../common/fair-share.ts';
import { sampledStructureBytes, structureBytes } from '../common/memory.ts';
import { type JsonObject, jsonPieces, stringifyJson } from '../mcp/json.ts';
import { type Answer, ErrorCode, type Message, type RequestId, rpcError } from '../mcp/protocol.ts';
import { type MemoryBudget, type Reservation, UNCOUNTED_BYTES } from './memory-budget.ts';

/** How much may wait for a reader whose source cannot be paused. */
const BACKLOG_BYTES = 2 ** 20;

/** How many times its memory budget a user may hold in results that nothing could pause. */
const UNPAUSED_FACTOR = 2;
/** A piece of a result up to this size is not examined. */
const SMALL_PIECE_BYTES = 2048;
/** How long the rest of a refused body is read. */
const UNREAD_BODY_MS = 1000;
/** How long a client may send nothing of a body that it has announced. */
const STALLED_BODY_MS = 20_000;

const [EVENT_START, EVENT_END] = ['event: message\ndata: ', '\n\n'];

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
  /** Set for a call that outlives its response. Its memory stays counted until then. Never rejects. */
  heldUntil?: Promise<unknown>;
  readonly headers: OutgoingHttpHeaders = {};

  readonly #request: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #streamOnly: boolean;
  readonly #stalledMs: number;
  readonly #budget: MemoryBudget;
  #reservation?: Reservation;
  #share?: Share;
  /** The memory that the upstream's current message takes so far. */
  #incoming = 0;
  #bodyProgress?: { bytesRead: number; at: number };
  /** Absent once closed. */
  #onClose: (() => void)[] | undefined = [];
  #drained?: { promise: Promise<void>; resolve(): void };
  #silentBeats = 0;
  #watchesReader = false;

  /** A reader who takes nothing for `stalledMs` is cut off. */
  constructor(request: IncomingMessage, response: ServerResponse, stalledMs: number, budget: MemoryBudget) {
    const accept = request.headers.accept?.toLowerCase() ?? '';
    this.streams = accept.includes('text/event-stream');
    this.#streamOnly = this.streams && !accept.includes('application/json') && !accept.includes('*/*');
    this.#request = request;
    this.#response = response;
    this.#stalledMs = stalledMs;
    this.#budget = budget;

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

  /** From now on, what this response holds counts against the user's `limits.memory`, until `releaseMemory`. */
  chargeTo(user: string, share: Share): void {
    this.#share = share;
    this.#reservation = this.#budget.open(user);
  }

  releaseMemory(): void {
    if (this.#reservation) this.#budget.release(this.#reservation);
  }

  /** Takes note of a piece of the upstream's answer. A returned promise is pending while there is no room or time for it. */
  received(piece: Buffer | string): Promise<void> | undefined {
    this.#incoming += piece.length;
    const isSmall = piece.length <= SMALL_PIECE_BYTES;
    if (!isSmall) this.#incoming += typeof piece === 'string' ? structureBytes(piece) : sampledStructureBytes(piece);
    const reservation = this.#reservation;
    if (!reservation) return undefined;
    const room = this.#budget.grow(reservation, this.#incoming);
    return room ?? (isSmall ? undefined : this.#share?.received(piece.length));
  }

  /** Sends the answer, and ends. Once a stream has begun, `status` can no longer be told. */
  answer(id: RequestId | null, answer: Answer, status = 200): void {
    const body =
      'error' in answer ? { jsonrpc: '2.0', id, error: answer.error } : { jsonrpc: '2.0', id, result: answer.result };
    if (this.ended) return;
    const isStream = this.#response.headersSent || (this.#streamOnly && status === 200);
    const json = jsonPieces(body);
    const pieces = typeof json === 'string' ? [json] : json;
    if (isStream) {
      pieces[0] = EVENT_START + pieces[0];
      pieces[pieces.length - 1] += EVENT_END;
    }
    let size = 0;
    for (const piece of pieces) size += Buffer.byteLength(piece);

    const limit = size > UNCOUNTED_BYTES && 'result' in answer ? this.#noRoomFor(size) : undefined;
    if (limit) {
      const message = `The request was carried out, but its result was dropped: too many results are unread (${limit})`;
      this.answer(id, rpcError(ErrorCode.internal, message));
      return;
    }
    this.#hold(size + this.#response.writableLength);
    if (isStream) this.open();
    else {
      this.headers['content-type'] = 'application/json';
      this.headers['content-length'] = size;
      this.#response.writeHead(status, this.headers);
    }
    // Node would keep a string beside its bytes for as long as the client takes to read.
    const sent =
      size > UNCOUNTED_BYTES ? pieces.map((piece) => (typeof piece === 'string' ? Buffer.from(piece) : piece)) : pieces;
    const last = sent.pop();
    // Node gathers what is written in one tick, and `end` sends it all at once.
    for (const piece of sent) this.#response.write(piece);
    this.#response.end(last);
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
    const drained = this.#write(event({ jsonrpc: '2.0', ...message }));
    this.#incoming = 0;
    this.#hold(this.#response.writableLength);
    return drained;
  }

  /** Like `send`, for a source that cannot be paused: a reader who falls too far behind is cut off. */
  push(message: Message): void {
    const backlog = this.#response.writableLength;
    if (backlog > BACKLOG_BYTES || (backlog > UNCOUNTED_BYTES && this.#noRoomFor(Number.POSITIVE_INFINITY)))
      this.#response.destroy();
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
    } else if (!this.#request.complete) {
      // No comment while the body still arrives, since it would settle the status and the headers.
      this.#watchBody();
    } else if (++this.#silentBeats > 1 && (this.streams || response.headersSent)) {
      this.comment();
    }
  }

  #watchBody(): void {
    const { socket } = this.#request;
    const now = performance.now();
    if (socket.bytesRead !== this.#bodyProgress?.bytesRead)
      this.#bodyProgress = { bytesRead: socket.bytesRead, at: now };
    else if (now - this.#bodyProgress.at > STALLED_BODY_MS) socket.destroy();
  }

  #hold(bytes: number): void {
    if (this.#reservation) this.#budget.set(this.#reservation, bytes);
  }

  /**
   * The limit that keeps the response from holding `size` bytes. What was given room on its way in is always sent.
   * But a shared pipe cannot be paused for one user, nor can the gateway's own results.
   */
  #noRoomFor(size: number): string | undefined {
    const reservation = this.#reservation;
    if (!reservation || size <= 2 * reservation.bytes + UNCOUNTED_BYTES) return undefined;
    return this.#budget.exceeded(reservation, UNPAUSED_FACTOR);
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
        this.#hold(this.#incoming);
        resolve();
      });
    }
    return this.#drained.promise;
  }
}

const event = (body: JsonObject): string => EVENT_START + stringifyJson(body) + EVENT_END;

function hangUpIfUnread(request: IncomingMessage): void {
  if (!request.complete) request.socket.destroy();
}
