import { setTimeout as sleep } from 'node:timers/promises';
import { describe, type TestContext, test } from 'vitest';
import { reasonOf } from '../support/clients.ts';
import { spawnGateway } from '../support/gateway.ts';
import { describeWith } from '../support/programs.ts';
import { startRedis } from '../support/redis.ts';
import { startFleet, stepOf } from './fleet.ts';

const LEASE_LIMIT_MS = 10_000;

async function fleetOnRedis(size: number, { onTestFinished }: TestContext) {
  const redis = await startRedis();
  onTestFinished(redis.stop);
  const fleet = await startFleet(size, redis.url);
  onTestFinished(fleet.stop);
  return { ...fleet, redis };
}

describe.concurrent('crashes', () => {
  test('kill -9 keeps sessions, conversations and limits on the embedded store', async ({ expect, onTestFinished }) => {
    const fleet = await startFleet(1);
    onTestFinished(fleet.stop);
    await expect(spawnGateway(fleet.configFile)).rejects.toThrow('Another gateway is using the store');
    const client = await fleet.clientOf('2025', 'ann');
    await client.call(0, 'pay', { amount: 100 });
    await client.call(0, 'add');
    await client.call(0, 'begin');
    await fleet.replicas[0].stop('SIGKILL');

    fleet.replicas[0] = await spawnGateway(fleet.configFile);
    expect(await client.remembered(0)).toMatchObject({ items: 1, userItems: 1 });
    expect(reasonOf(await client.call(0, 'pay', { amount: 1 }))).toBe('limit');
    expect(stepOf(await client.call(0, 'look'))).toBe('paying');
  });

  describeWith(['redis-server'], 'on Redis', () => {
    test("a dead replica's lease lapses within 10 s, and only its tool is unsettled", async (context) => {
      const { expect } = context;
      const { clientOf, shop, replicas, redis } = await fleetOnRedis(2, context);
      const client = await clientOf('2026', 'ann');
      await client.call(0, 'begin');
      const lost = client.call(0, 'checkout', { hold: 'lost' }).catch(() => {});
      await expect.poll(() => shop.got('checkout', 'lost')).toHaveLength(1);
      await Promise.all([replicas[0].stop('SIGKILL'), lost]);

      const [key] = (await redis.command('keys', '*:conversation:*')) as string[];
      const { lease } = JSON.parse(String(await redis.command('get', key)));
      expect(lease.until).toBeLessThanOrEqual(Date.now() + LEASE_LIMIT_MS);
      expect(reasonOf(await client.call(1, 'checkout', { tag: 'again' }))).toBe('unsettled');
      expect(reasonOf(await client.call(1, 'add'))).toBeUndefined();
      expect(reasonOf(await client.call(1, 'checkout', { tag: 'again' }))).toBe('unsettled');
      expect(shop.got('checkout', 'again')).toEqual([]);
    });

    test("a living replica's lease is renewed for as long as its call takes", async (context) => {
      const { expect } = context;
      const { clientOf, shop } = await fleetOnRedis(2, context);
      const client = await clientOf('2026', 'ann');
      const slow = client.call(0, 'add', { hold: 'slow' });
      await expect.poll(() => shop.got('add', 'slow')).toHaveLength(1);
      const next = client.call(1, 'begin', { tag: 'next' });
      await sleep(LEASE_LIMIT_MS + 500);
      expect(shop.got('begin', 'next')).toEqual([]);
      shop.release('slow');
      expect([stepOf(await slow), stepOf(await next)]).toEqual(['browsing', 'paying']);
      expect(await client.remembered(0)).toMatchObject({ items: 1 });
    });

    test.for([
      ['kill', 'start'],
      ['pause', 'resume'],
    ] as const)('after a %s of Redis, calls are unavailable and sessions get 503', async ([fail, repair], context) => {
      const { expect } = context;
      const { clientOf, shop, redis, replicas, configFile } = await fleetOnRedis(1, context);
      const [legacy, modern] = await Promise.all([clientOf('2025', 'ann'), clientOf('2026', 'bob')]);
      await Promise.all([legacy.call(0, 'begin'), modern.call(0, 'begin')]);

      await redis[fail]();
      expect((await legacy.request(0, 'tools/list')).status).toBe(503);
      expect(reasonOf(await modern.call(0, 'checkout', { tag: 'down' }))).toBe('unavailable');
      expect(reasonOf(await modern.call(0, 'pay', { tag: 'down', amount: 1 }))).toBe('unavailable');
      expect([...shop.got('checkout', 'down'), ...shop.got('pay', 'down')]).toEqual([]);
      expect((await modern.call(0, 'look')).result.isError).toBeUndefined();

      await replicas[0].stop('SIGKILL');
      replicas[0] = await spawnGateway(configFile);
      expect((await legacy.request(0, 'ping')).status).toBe(503);

      await redis[repair]();
      await expect.poll(async () => (await legacy.request(0, 'ping')).status).toBe(200);
      expect([stepOf(await legacy.call(0, 'look')), stepOf(await modern.call(0, 'look'))]).toEqual([
        'paying',
        'paying',
      ]);
    });

    test('a call that definitely fails during an outage can be made again', async (context) => {
      const { expect } = context;
      const { clientOf, shop, redis } = await fleetOnRedis(1, context);
      const client = await clientOf('2026', 'ann');
      const declined = client.call(0, 'add', { hold: 'declined', fails: true });
      await expect.poll(() => shop.got('add', 'declined')).toHaveLength(1);
      await redis.kill();
      shop.release('declined');
      expect((await declined).result.isError).toBe(true);
      await redis.start();
      await expect.poll(async () => reasonOf(await client.call(0, 'add'))).toBeUndefined();
    });

    test('a call whose lease a failover lost is not repeated', async (context) => {
      const { expect } = context;
      const { clientOf, shop, redis } = await fleetOnRedis(1, context);
      const client = await clientOf('2026', 'ann');
      await client.call(0, 'begin');
      const [key] = (await redis.command('keys', '*:conversation:*')) as string[];
      const replicated = String(await redis.command('get', key));
      const checkout = client.call(0, 'checkout', { hold: 'paid' });
      await expect.poll(() => shop.got('checkout', 'paid')).toHaveLength(1);
      await redis.command('set', key, replicated);
      shop.release('paid');
      expect((await checkout).result.content[0].text).toBe('{"hold":"paid"}');
      expect(reasonOf(await client.call(0, 'checkout'))).toBe('unsettled');
    });

    test('a result is delivered though the store has died, and the call is not repeated', async (context) => {
      const { expect } = context;
      const { clientOf, shop, redis } = await fleetOnRedis(1, context);
      const client = await clientOf('2025', 'ann');
      await client.call(0, 'begin');
      const checkout = client.call(0, 'checkout', { hold: 'paid' });
      await expect.poll(() => shop.got('checkout', 'paid')).toHaveLength(1);
      await redis.kill();
      shop.release('paid');

      const { result } = await checkout;
      expect(result.isError).toBeUndefined();
      expect(result.content[0].text).toBe('{"hold":"paid"}');
      expect(result.content[1].text).toContain('could not record it');
      await redis.start();
      await expect.poll(async () => (await client.request(0, 'ping')).status).toBe(200);
      expect(reasonOf(await client.call(0, 'checkout'))).toBe('unsettled');
    });
  });
});
