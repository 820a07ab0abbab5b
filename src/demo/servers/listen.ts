import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { localhostHostValidation } from '@modelcontextprotocol/node';

export interface RunningServer {
  /** The MCP endpoint. */
  url: string;
  close(): Promise<void>;
}

export type Handler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** Serves `handle` on a free loopback port. */
export async function listen(handle: Handler): Promise<RunningServer> {
  const admitsHost = localhostHostValidation();
  const server = createServer((request, response) => {
    if (admitsHost(request, response)) handle(request, response).catch((error) => response.destroy(error));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
