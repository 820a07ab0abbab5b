import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { StoreUnavailable } from '../../src/store/store.ts';
import { describeWith } from '../support/programs.ts';
import { type RedisServer, reservePort, startRedis } from '../support/redis.ts';
import { sharedStoreContract } from './contract.ts';
import { create, expectMessagesToCross, get, listen, open, redisForTest, userRule } from './support.ts';

const password = 'p@ss';

describeWith(['redis-server'], 'Sentinel', () => {
  test('follows a failover, with the records and subscriptions', async () => {
    const primary = await redisForTest({ password });
    const replica = await redisForTest({
      password,
      config: [`replicaof 127.0.0.1 ${primary.port}`, `masterauth ${password}`],
    });
    await expect.poll(() => replica.command('info', 'replication')).toContain('master_link_status:up');
    const sentinel = await redisForTest({
      sentinel: true,
      password: 'other',
      config: [
        `sentinel monitor main 127.0.0.1 ${primary.port} 1`,
        `sentinel auth-pass main ${password}`,
        'sentinel down-after-milliseconds main 1000',
        'sentinel failover-timeout main 3000',
      ],
    });
    const deadSentinel = `redis://127.0.0.1:${await reservePort()}`;
    const config = { url: [deadSentinel, sentinel.url], password, sentinel: { master: 'main', password: 'other' } };
    const [store, peer] = await Promise.all([open(config), open(config)]);
    const heard = await listen(peer);
    expect(await create(store, 'p', 'before', '1')).toBe(true);
    await expect.poll(() => replica.command('get', 'toolgate:{p}:before')).toBe('1');
    await expect.poll(async () => `${await sentinel.command('sentinel', 'replicas', 'main')}`).toContain('status,ok');

    await primary.kill();
    await expect(create(store, 'p', 'during', '1')).rejects.toThrow(StoreUnavailable);
    await expect.poll(() => create(store, 'p', 'after', '1')).toBe(true);
    expect(await store.read('p', ['before', 'during', 'after'])).toEqual(['1', undefined, '1']);
    await expectMessagesToCross(store, heard);
  });
});

describeWith(['redis-server'], 'Cluster', () => {
  let nodes: RedisServer[];
  const openCluster = () =>
    open({ url: nodes.slice(0, 2).map(({ url }) => url), cluster: true, username: 'gate', password });
  const partitions = Array.from({ length: 30 }, (_, index) => `spread/${index}`);

  const user = `${userRule('gate', password)} +cluster|slots +cluster|info +asking +readonly +readwrite`;

  async function startNode() {
    const bus = await reservePort();
    const config = [
      'cluster-enabled yes',
      `cluster-port ${bus}`,
      'cluster-node-timeout 1500',
      `masterauth ${password}`,
    ];
    return { ...(await startRedis({ password, config: [...config, user] })), bus };
  }

  beforeAll(async () => {
    const started = await Promise.all([startNode(), startNode(), startNode(), startNode()]);
    nodes = started;
    const ranges = [0, 5000, 10_000, 16_384];
    for (const [index, node] of started.entries()) {
      await node.command('cluster', 'set-config-epoch', index + 1);
      if (index < 3) await node.command('cluster', 'addslotsrange', ranges[index], ranges[index + 1] - 1);
    }
    for (const { port, bus } of started.slice(0, 3)) await nodes[3].command('cluster', 'meet', '127.0.0.1', port, bus);
    const id = String(await nodes[0].command('cluster', 'myid'));
    const patience = { timeout: 30_000, interval: 100 };
    await vi.waitFor(() => nodes[3].command('cluster', 'replicate', id), patience);
    for (const node of nodes) {
      await vi.waitFor(async () => expect(await node.command('cluster', 'info')).toContain('state:ok'), patience);
    }
  });
  afterAll(() => Promise.all(nodes.map((node) => node.stop())));

  sharedStoreContract(openCluster);

  test('fails while a node is paused, and never sends its commit again', async () => {
    const store = await openCluster();
    await Promise.all(partitions.map((partition) => create(store, partition, 'warm', '1')));
    await nodes[1].command('config', 'resetstat');
    nodes[1].pause();
    const outcomes = await Promise.allSettled(partitions.map((partition) => create(store, partition, 'once', '1')));
    nodes[1].resume();
    const failed = outcomes.filter((outcome) => outcome.status === 'rejected');
    expect(failed.length).toBeGreaterThan(0);
    for (const { reason } of failed) expect(reason).toBeInstanceOf(StoreUnavailable);
    await expect.poll(() => Promise.all(partitions.map((partition) => get(store, partition, 'warm')))).toHaveLength(30);
    const sent = /evalsha:calls=(\d+).*rejected_calls=(\d+)/.exec(`${await nodes[1].command('info', 'commandstats')}`);
    expect(Number(sent?.[1]) + Number(sent?.[2])).toBe(failed.length);
  });

  test('spreads partitions over the nodes, and follows a failover', async () => {
    const [store, peer] = await Promise.all([openCluster(), openCluster()]);
    const heard = await listen(peer);
    for (const partition of partitions) await expect.poll(() => create(store, partition, 'a', '1')).toBe(true);
    const keysOf = async (node: RedisServer) => ((await node.command('keys', '*{spread/*}:a')) as string[]).length;
    for (const node of nodes.slice(0, 3)) expect(await keysOf(node)).toBeGreaterThan(0);
    await expect.poll(() => keysOf(nodes[3])).toBe(await keysOf(nodes[0]));

    await nodes[0].kill();
    const readAll = () => Promise.all(partitions.map((partition) => get(store, partition, 'a')));
    await expect(readAll()).rejects.toThrow(StoreUnavailable);
    await expect.poll(readAll).toEqual(partitions.map(() => '1'));
    await expectMessagesToCross(store, heard);
  });
});
