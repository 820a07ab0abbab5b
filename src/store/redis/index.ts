import type { RedisConfig } from '../../config/store.ts';
import type { Logger } from '../../telemetry/types.ts';
import { createHealth } from '../health.ts';
import type { Store } from '../store.ts';
import { primaries } from './client.ts';
import { connect } from './connection.ts';
import { createInbox } from './messages.ts';
import { commitArguments, defineScripts } from './scripts.ts';
import { warnOfLosses } from './settings.ts';

/** A store on Redis or Valkey, for any number of replicas. */
export async function openRedisStore(config: RedisConfig, folder: string, log: Logger): Promise<Store> {
  const prefix = config.prefix ?? 'toolgate:';
  const health = createHealth(log);
  const [commands, subscriptions] = await Promise.all([
    connect(config, folder, health),
    connect(config, folder, health),
  ]);
  const { client, send } = commands;
  const scripts = defineScripts(client);
  const inbox = createInbox(subscriptions, log);
  const keyPrefix = (partition: string) => `${prefix}{${partition}}:`;
  // Unlike keys, channels are shared by all the databases of a server.
  const channelPrefix = `${prefix}${('db' in client.options && client.options.db) || 0}:`;
  let inspected = false;

  async function probe(): Promise<void> {
    // A write that changes nothing. A read-only replica, or a server whose disk is full, would answer PING.
    await send(() => client.del(`${prefix}probe`));
    health.worked();
    if (inspected) return;
    inspected = true;
    await Promise.all(primaries(client).map((server) => warnOfLosses(server, log)));
  }
  commands.keepAlive(probe);
  // A subscriber is not told that its server has stopped being the primary.
  client.on('reconnecting', () => subscriptions.isOpen() && subscriptions.client.disconnect(true));
  await probe().catch(() => {});

  return {
    async read(partition, names) {
      if (names.length === 0) return [];
      const start = keyPrefix(partition);
      const values = await send(() => client.mget(names.map((name) => start + name)));
      return values.map((value) => value ?? undefined);
    },

    async commit(partition, writes) {
      return (
        (await send(() => scripts.commitWrites(writes.length, commitArguments(keyPrefix(partition), writes)))) === 1
      );
    },

    async publish(channel, message) {
      await send(() => scripts.publishInOrder(channelPrefix + channel, inbox.sender + message));
    },

    subscribe: (channel, listener) => inbox.subscribe(channelPrefix + channel, listener),

    healthy: () => commands.isOpen() && health.isUp(),

    async close() {
      // Its answer comes after those of the commands in flight.
      await send(() => client.ping()).catch(() => {});
      commands.close();
      subscriptions.close();
    },
  };
}
