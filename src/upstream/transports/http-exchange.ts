import type { IncomingHttpHeaders } from 'node:http';
import type { Dispatcher } from 'undici';
import { Fault } from '../fault.ts';
import { type Body, type EventListener, eventBody, inflating, wholeBody } from './body.ts';
import type { HttpRefusal } from './refusals.ts';
import type { Pause } from './types.ts';

export interface HttpListener extends EventListener {
  /** A 2xx response begins. Its events follow; a body that is no event stream comes as one event. */
  opened?(headers: IncomingHttpHeaders, isStream: boolean): void;
  /** Any other response, read whole. Nothing follows. */
  refused(refusal: HttpRefusal): void;
  /** Sees each inflated chunk of the body first. */
  received?(chunk: Buffer): Pause;
  end(fault?: Fault): void;
}

const EVENT_STREAM = /^text\/event-stream/i;
const COMPRESSED = /^(gzip|x-gzip|deflate|br)$/i;
const ABORTED = new Error('Given up');

/** One HTTP request and its response, as a handler for undici's `dispatch`. */
export class HttpExchange implements Dispatcher.DispatchHandler {
  readonly #listener: HttpListener;
  readonly #limit: number;
  #controller: Dispatcher.DispatchController | undefined;
  #body: Body | undefined;
  #received = false;
  #over = false;

  constructor(listener: HttpListener, limit: number) {
    this.#listener = listener;
    this.#limit = limit;
  }

  /** Silences the listener, and says whether any of the request was written. */
  abort(): boolean {
    this.#over = true;
    this.#body?.destroy?.();
    if (!this.#received) this.#controller?.abort(ABORTED);
    return this.#controller !== undefined;
  }

  /** Ends it in a later tick, since undici reports a bad header or a closed pool from within `dispatch`. */
  fail(fault: Fault): void {
    queueMicrotask(() => this.#done(fault));
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    if (this.#over) controller.abort(ABORTED);
    else this.#controller = controller;
  }

  onResponseStart(_controller: unknown, status: number, headers: IncomingHttpHeaders): void {
    if (status < 200) return;
    const { received } = this.#listener;
    const reader = this.#readerFor(status, headers);
    const body = received ? metered(reader, received) : reader;
    const encoding = headers['content-encoding'];
    this.#body = encoding && COMPRESSED.test(encoding) ? inflating(String(encoding), body, this.#done) : body;
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    const pause = this.#over ? undefined : this.#body?.write(chunk);
    if (!pause) return;
    controller.pause();
    void pause.then(() => this.#received || controller.resume());
  }

  onResponseEnd(): void {
    this.#received = true;
    if (!this.#over) this.#body?.end();
  }

  onResponseError(_controller: unknown, cause: Error): void {
    this.#received = true;
    if (this.#over) return;
    this.fail(
      this.#controller
        ? new Fault('unknown', 'The connection to the upstream broke', { cause })
        : new Fault('not_sent', 'The upstream could not be reached', { cause }),
    );
  }

  #readerFor(status: number, headers: IncomingHttpHeaders): Body {
    const listener = this.#listener;
    const isRefusal = status >= 300;
    if (!isRefusal) {
      const isStream = EVENT_STREAM.test(headers['content-type'] ?? '');
      listener.opened?.(headers, isStream);
      if (isStream) return eventBody(this.#limit, listener, this.#done);
    }
    const onBytes = (data: Buffer): void => {
      if (this.#over) return;
      if (isRefusal) listener.refused({ status, text: new TextDecoder().decode(data), headers });
      else {
        void listener.event({ data });
        this.#done();
      }
    };
    return wholeBody(this.#limit, onBytes, this.#done);
  }

  readonly #done = (fault?: Fault): void => {
    if (this.#over) return;
    this.abort();
    this.#listener.end(fault);
  };
}

const metered = (body: Body, received: (chunk: Buffer) => Pause): Body => ({
  write(chunk) {
    const first = received(chunk);
    const second = body.write(chunk);
    return first && second ? first.then(() => second) : (first ?? second);
  },
  end: body.end,
});
