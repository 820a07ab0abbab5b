import { randomUUID } from 'node:crypto';
import type { Logger } from '../../telemetry/types.ts';
import type { Connection } from './connection.ts';

type Listener = (message: string) => void;

/** Hears what other replicas publish. A message starts with its sender's id. */
export function createInbox({ client, send, keepAlive }: Connection, log: Logger) {
  const sender = randomUUID();
  const listeners = new Map<string, Listener[]>();

  client.on('message', (channel: string, text: string) => {
    if (text.startsWith(sender)) return;
    for (const listener of listeners.get(channel) ?? []) {
      try {
        listener(text.slice(sender.length));
      } catch (error) {
        log.error({ err: error, channel }, "Could not handle another replica's message");
      }
    }
  });

  async function subscribeToAll(): Promise<void> {
    if (listeners.size > 0) await send(() => client.subscribe(...listeners.keys()));
  }
  keepAlive(subscribeToAll);

  return {
    sender,
    async subscribe(channel: string, listener: Listener): Promise<void> {
      listeners.set(channel, [...(listeners.get(channel) ?? []), listener]);
      // While Redis is down, this is left to the heartbeat.
      await subscribeToAll().catch(() => {});
    },
  };
}
