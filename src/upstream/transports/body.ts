import { StringDecoder } from 'node:string_decoder';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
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
  event(event: EventSourceMessage): Pause;
  retry?(ms: number): void;
}

const utf8 = new TextDecoder();

export function textBody(limit: number, onText: (text: string) => void, done: Done): Body {
  const chunks: Buffer[] = [];
  let size = 0;
  return {
    write(chunk): undefined {
      size += chunk.length;
      if (size > limit) done(tooLarge(limit));
      else chunks.push(chunk);
    },
    end: () => onText(utf8.decode(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks))),
  };
}

export function eventBody(limit: number, listener: EventListener, done: Done): Body {
  const decoder = new StringDecoder();
  let pause: Pause;
  let atStart = true;
  const parser = createParser({
    maxBufferSize: limit,
    onRetry: listener.retry,
    onError(error) {
      if (error.type === 'max-buffer-size-exceeded') done(tooLarge(limit));
    },
    onEvent(event) {
      // The parser counts characters, each of up to three bytes.
      if (event.data.length * 3 > limit && Buffer.byteLength(event.data) > limit) done(tooLarge(limit));
      else pause = listener.event(event) ?? pause;
    },
  });
  return {
    write(chunk) {
      const text = decoder.write(chunk);
      pause = undefined;
      parser.feed(atStart && text.startsWith('\uFEFF') ? text.slice(1) : text);
      atStart &&= text === '';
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
