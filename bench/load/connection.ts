import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { type HttpMessage, readMessages } from '../rig/http.ts';

const ANSWER_WITHIN_MS = 60_000;

/** One kept-alive connection to an MCP endpoint, for one request at a time. */
export interface Connection {
  /** `headers` is whole lines, each ending in CRLF. */
  send(method: 'POST' | 'DELETE', headers: string, body?: string): Promise<HttpMessage>;
  close(): void;
}

const requestText = (port: number, method: string, headers: string, body = ''): string =>
  `${method} /mcp HTTP/1.1\r\nhost: 127.0.0.1:${port}\r\naccept: application/json, text/event-stream\r\n` +
  `content-type: application/json\r\ncontent-length: ${body.length}\r\n${headers}\r\n${body}`;

const dial = (port: number): Socket => connect({ port, host: '127.0.0.1', noDelay: true });

export function openConnection(port: number): Connection {
  const socket = dial(port).setTimeout(ANSWER_WITHIN_MS, () => socket.destroy(new Error('No answer came')));
  let waiting: { resolve(response: HttpMessage): void; reject(error: Error): void } | undefined;
  readMessages(socket, (response) => waiting?.resolve(response));
  socket.on('error', (error) => waiting?.reject(error));
  socket.on('close', () => waiting?.reject(new Error('The connection was closed')));

  return {
    send: (method, headers, body) =>
      new Promise((resolve, reject) => {
        waiting = { resolve, reject };
        socket.write(requestText(port, method, headers, body), 'latin1', (error) => error && reject(error));
      }),
    close: () => socket.destroy(),
  };
}

/** Opens a session's GET stream, and discards what arrives on it. */
export async function openStream(port: number, headers: string): Promise<Socket> {
  const socket = dial(port);
  socket.write(requestText(port, 'GET', headers));
  const head = String(await once(socket, 'data'));
  if (!head.startsWith('HTTP/1.1 200')) throw new Error(`The stream was refused: ${head}`);
  return socket.on('error', () => socket.destroy());
}
