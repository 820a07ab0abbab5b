import { once } from 'node:events';
import type { RedisConfig } from '../../config/store.ts';
import type { Health } from '../health.ts';
import { StoreUnavailable } from '../store.ts';
import { type Client, createClient, primaries, TIMEOUT_MS } from './client.ts';

const HEARTBEAT_MS = 1000;
const DISCONNECTED = 'no connection to Redis';

export interface Connection {
  client: Client;
  isOpen(): boolean;
  /** Sends a command, or fails at once if the connection is down. Those of one turn of the event loop share a write. */
  send<T>(command: () => Promise<T>): Promise<T>;
  /** Runs `beat` on each new connection and every second, which also finds one that has died in silence. */
  keepAlive(beat: () => Promise<unknown>): void;
  close(): void;
}

/** Resolves once the first attempt to connect has ended, well or not. */
export async function connect(config: RedisConfig, folder: string, health: Health): Promise<Connection> {
  const client = createClient(config, folder);
  let heartbeat: NodeJS.Timeout | undefined;
  let corked = false;
  let closed = false;
  const isOpen = () => client.status === 'ready' && !closed;

  client.on('node error', health.failed);
  client.on('error', (error: Error & { command?: { name: string } }) => {
    if (!closed) health.failed(error);
    // ioredis would carry on in database 0.
    if (error.command?.name === 'select') client.disconnect(true);
  });
  client.on('reconnecting', () => health.failed(new Error(DISCONNECTED)));

  function cork(): void {
    const sockets = primaries(client).map((node) => node.stream);
    for (const socket of sockets) socket?.cork();
    corked = true;
    setImmediate(() => {
      corked = false;
      for (const socket of sockets) socket?.uncork();
    });
  }

  function fail(error: unknown): never {
    throw isOpen() ? health.failed(error) : new StoreUnavailable(DISCONNECTED);
  }

  await once(client, 'ready', { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
    health.failed(new Error(DISCONNECTED));
  });

  return {
    client,
    isOpen,

    send(command) {
      if (!isOpen()) return Promise.reject(new StoreUnavailable(DISCONNECTED));
      if (!corked) cork();
      return command().catch(fail);
    },

    keepAlive(beat) {
      // `send` has logged the failure.
      const run = () => beat().catch(() => {});
      client.on('ready', run);
      heartbeat = setInterval(run, HEARTBEAT_MS).unref();
    },

    close() {
      closed = true;
      clearInterval(heartbeat);
      client.disconnect();
    },
  };
}
