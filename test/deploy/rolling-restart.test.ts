import { expect, test } from 'vitest';
import { connectLegacy, connectModern } from '../support/clients.ts';
import { describeWith } from '../support/programs.ts';
import { startRedis } from '../support/redis.ts';
import { startLedger } from './support/ledger.ts';
import { startNginx } from './support/nginx.ts';
import { atEnd, statusOf } from './support/processes.ts';
import { connect, prepareReplica } from './support/replica.ts';

const CONVERSATIONS_PER_KIND = 3;

/** Each connects in its own way, and resolves to a function that makes one call. */
const CLIENT_KINDS = {
  async session(url: string) {
    const client = await connect(url);
    return (params) => client.callTool(params);
  },
  async stateless(url: string) {
    const client = await connectModern(url);
    atEnd(() => client.close());
    return (params) => client.callTool(params);
  },
  async reconnecting(url: string) {
    return async (params) => {
      const client = await connectLegacy(url, { name: 'openai-mcp' });
      return client.callTool(params).finally(() => client.close());
    };
  },
};

/** Conversations that call without a pause until stopped, and never retry. */
function startLoad(url: string) {
  const acknowledged: string[] = [];
  const failures: unknown[] = [];
  let stopped = false;

  async function converse(open, account: string) {
    const call = await open(url);
    for (let number = 0; !stopped; number++) {
      const _meta = { 'toolgate/conversation': account };
      const result = await call({ name: 'book', arguments: { account, number }, _meta });
      if (result.isError) throw new Error(JSON.stringify(result));
      acknowledged.push(`${account} ${number}`);
    }
  }

  const conversations = Object.entries(CLIENT_KINDS).flatMap(([kind, open]) =>
    Array.from({ length: CONVERSATIONS_PER_KIND }, (_, index) =>
      converse(open, `${kind}-${index}`).catch((error) => failures.push(error)),
    ),
  );
  return {
    acknowledged,
    failures,
    async carryOn() {
      const enough = acknowledged.length + 100;
      await expect.poll(() => failures.length > 0 || acknowledged.length > enough, { timeout: 60_000 }).toBe(true);
    },
    stop() {
      stopped = true;
      return Promise.all(conversations);
    },
  };
}

describeWith(['nginx', 'redis-server'], 'two replicas behind nginx', () => {
  test('a rolling restart under load fails no call, repeats none and loses no effect', {
    timeout: 180_000,
  }, async () => {
    const [ledger, redis] = await Promise.all([startLedger(), startRedis()]);
    atEnd(redis.stop);
    const config = { store: redis.url, allowedHosts: ['127.0.0.1'], limits: { shutdownDelay: '3s' } };
    const replicas = [await prepareReplica(ledger.url, config), await prepareReplica(ledger.url, config)];
    const first = await Promise.all(replicas.map((replica) => replica.start()));
    const nginx = await startNginx(replicas.map(({ address }) => address));
    const load = startLoad(nginx.url);
    await load.carryOn();

    for (const [index, replica] of replicas.entries()) {
      // As in a cluster, the load balancer learns of it only after the signal.
      const exited = first[index].stop('SIGTERM');
      await expect.poll(() => statusOf(replica.readyUrl), { interval: 250 }).toBe(503);
      nginx.takeOut(index);
      expect(await exited).toBe(0);
      expect(first[index].output.stdout).toContain('"book"');

      await replica.start();
      nginx.putBack(index);
      await load.carryOn();
    }
    await load.stop();

    expect(load.failures).toEqual([]);
    expect(ledger.entries.toSorted()).toEqual(load.acknowledged.toSorted());
  });
});
