import { inBatches, nextBatch } from '../../common/batch.ts';
import type { RedisConfig } from '../../config/store.ts';
import type { Logger } from '../../telemetry/types.ts';
import { createHealth } from '../health.ts';
import type { Store } from '../store.ts';
import { primaries } from './client.ts';
import { connect } from './connection.ts';
import { createInbox } from './messages.ts';
import { type Commit, commitArguments, defineScripts } from './scripts.ts';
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

  // A command costs the client far more than a key does. But in a Cluster, each may name only one partition.
  const gathered = <Item, Result>(run: (items: Item[]) => Promise<Result[]>): ((item: Item) => Promise<Result>) =>
    config.cluster ? async (item) => (await run([item]))[0] as Result : inBatches(run);

  const read = gathered(async (reads: string[][]) => {
    const values = await send(() => client.mget(reads.flat()));
    let at = 0;
    return reads.map((keys) => keys.map(() => values[at++] ?? undefined));
  });
  const commit = gathered(async (commits: Commit[]) =>
    (await send(() => scripts.commitAll(commitArguments(commits)))).map(Boolean),
  );
  const publishers = new Map<string, (message: string) => Promise<void>>();
  const publisher = (channel: string): ((message: string) => Promise<void>) =>
    inBatches(async (messages: string[]): Promise<undefined[]> => {
      await send(() => scripts.publishInOrder(channelPrefix + channel, messages));
      return [];
    });

  return {
    read(partition, names) {
      const start = keyPrefix(partition);
      return names.length === 0 ? Promise.resolve([]) : read(names.map((name) => start + name));
    },

    commit: (partition, writes) => commit({ keyPrefix: keyPrefix(partition), writes }),

    publish(channel, message) {
      const publish = publishers.get(channel) ?? publisher(channel);
      publishers.set(channel, publish);
      return publish(inbox.sender + message);
    },

    subscribe: (channel, listener) => inbox.subscribe(channelPrefix + channel, listener),

    healthy: () => commands.isOpen() && health.isUp(),

    async close() {
      await nextBatch();
      // Its answer comes after those of the commands in flight.
      await send(() => client.ping()).catch(() => {});
      commands.close();
      subscriptions.close();
    },
  };
}
