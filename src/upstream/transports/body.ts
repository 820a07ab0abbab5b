import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { createParser } from 'eventsource-parser';
import { joinChunks } from '../../common/chunks.ts';
import { Fault, tooLarge } from '../fault.ts';
import type { Pause } from './types.ts';

/** Takes the bytes of an HTTP response. */
export interface Body {
  write(chunk: Buffer): Pause;
  end(): void;
  /** Frees what it holds when the response is given up. */
  destroy?(): void;
}

/** Called once with a fault, or without one after the last byte. */
export type Done = (fault?: Fault) => void;

export interface EventListener {
  event(event: { id?: string; event?: string; data: Buffer }): Pause;
  retry?(ms: number): void;
}

const UNREADABLE = "The upstream's answer could not be read";

export function wholeBody(limit: number, onBytes: (bytes: Buffer) => void, done: Done): Body {
  const chunks: Buffer[] = [];
  let size = 0;
  return {
    write(chunk): undefined {
      size += chunk.length;
      if (size > limit) done(tooLarge(limit));
      else chunks.push(chunk);
    },
    end() {
      const whole = joinChunks(chunks, size);
      if (whole instanceof Promise)
        whole.then(onBytes).catch((cause) => done(new Fault('unknown', UNREADABLE, { cause })));
      else onBytes(whole);
    },
  };
}

/** The parser reads Latin-1, one character for each byte, so that an event's data stays the bytes that came. */
export function eventBody(limit: number, listener: EventListener, done: Done): Body {
  let pause: Pause;
  let start: string | undefined = '';
  const parser = createParser({
    maxBufferSize: limit,
    onRetry: listener.retry,
    onError(error) {
      if (error.type === 'max-buffer-size-exceeded') done(tooLarge(limit));
    },
    onEvent({ id, event, data }) {
      if (data.length > limit) done(tooLarge(limit));
      else pause = listener.event({ id, event, data: Buffer.from(data, 'latin1') }) ?? pause;
    },
  });
  return {
    write(chunk) {
      const text = (start ?? '') + chunk.toString('latin1');
      // The parser sees a byte-order mark only if its first piece holds all of it.
      start = start !== undefined && text.length < 3 ? text : undefined;
      pause = undefined;
      if (start === undefined) parser.feed(text);
      return pause;
    },
    end() {
      // Some servers leave out the blank line after their last event.
      parser.feed('\n\n');
      done();
    },
  };
}

/** Inflates as the bytes come, so that limits count the inflated size and a small bomb stays small. */
export function inflating(encoding: string, body: Body, done: Done): Body {
  const inflater = encoding.toLowerCase() === 'br' ? createBrotliDecompress() : createUnzip();
  inflater.on('error', (cause) => done(new Fault('unknown', "The upstream's answer could not be inflated", { cause })));
  inflater.on('end', () => inflater.destroyed || body.end());
  inflater.on('data', (chunk: Buffer) => {
    const pause = inflater.destroyed ? undefined : body.write(chunk);
    if (!pause) return;
    inflater.pause();
    void pause.then(() => inflater.resume());
  });
  return {
    write: (chunk) => (inflater.write(chunk) ? undefined : new Promise((resume) => inflater.once('drain', resume))),
    end: () => inflater.end(),
    destroy: () => inflater.destroy(),
  };
}
