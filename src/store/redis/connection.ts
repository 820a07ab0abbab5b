import { once } from 'node:events';
import type { RedisConfig } from '../../config/store.ts';
import type { Health } from '../health.ts';
import { StoreUnavailable } from '../store.ts';
import { type Client, createClient, primaries, TIMEOUT_MS } from './client.ts';

const HEARTBEAT_MS = 1000;

export interface Connection {
  client: Client;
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

  client.on('node error', health.failed);
  client.on('error', (error: Error & { command?: { name: string } }) => {
    if (!closed) health.failed(error);
    // ioredis would carry on in database 0.
    if (error.command?.name === 'select') client.disconnect(true);
  });
  client.on('reconnecting', () => health.failed(new Error('no connection to Redis')));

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
    throw client.status === 'ready' && !closed ? health.failed(error) : new StoreUnavailable('no connection to Redis');
  }

  await once(client, 'ready', { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
    health.failed(new Error('no connection to Redis'));
  });

  return {
    client,

    send(command) {
      if (client.status !== 'ready' || closed) return Promise.reject(new StoreUnavailable('no connection to Redis'));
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
