import type { Socket } from 'node:net';

/** An HTTP/1.1 request or response. All text in the benchmark is ASCII, so characters are bytes. */
export interface HttpMessage {
  head: string;
  body: string;
}

const LENGTH = /\r\ncontent-length: *(\d+)/i;
const CHUNKED = /\r\ntransfer-encoding: *chunked/i;

/** Splits what arrives into messages. Node's own HTTP would cost more than some of what is being measured. */
export function readMessages(socket: Socket, onMessage: (message: HttpMessage) => void): void {
  let pending = '';

  function* take(length: number, skip = 0): Generator<void, string> {
    while (pending.length < length + skip) yield;
    const text = pending.slice(0, length);
    pending = pending.slice(length + skip);
    return text;
  }

  function* takeUntil(mark: string): Generator<void, string> {
    while (!pending.includes(mark)) yield;
    return yield* take(pending.indexOf(mark), mark.length);
  }

  function* takeChunks(): Generator<void, string> {
    for (let body = ''; ; ) {
      const size = Number.parseInt(yield* takeUntil('\r\n'), 16);
      body += yield* take(size, 2);
      if (size === 0) return body;
    }
  }

  function* takeMessages(): Generator<void, never> {
    for (;;) {
      const head = yield* takeUntil('\r\n\r\n');
      const body = yield* CHUNKED.test(head) ? takeChunks() : take(Number(LENGTH.exec(head)?.[1] ?? 0));
      onMessage({ head, body });
    }
  }

  const parser = takeMessages();
  socket.on('data', (chunk) => {
    pending += chunk.toString('latin1');
    parser.next();
  });
}
