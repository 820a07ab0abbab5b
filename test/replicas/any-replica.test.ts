import { ElicitRequestSchema, ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect, ERAS, type Era, reasonOf } from '../support/clients.ts';
import { describeWith } from '../support/programs.ts';
import { type RedisServer, startRedis } from '../support/redis.ts';
import { startBalancer } from './balancer.ts';
import { type Fleet, startFleet, stepOf } from './fleet.ts';

const capabilities = { elicitation: { form: {} } };
const times = <T>(length: number, run: (index: number) => Promise<T>) =>
  Promise.all(Array.from({ length }, (_, index) => run(index)));

describeWith(['redis-server'], 'three replicas on Redis', () => {
  let redis: RedisServer;
  let fleet: Fleet;
  beforeAll(async () => {
    redis = await startRedis();
    fleet = await startFleet(3, redis.url);
  });
  afterAll(() => Promise.all([fleet?.stop(), redis.stop()]));

  /** An official client behind the balancer. */
  async function balanced(era: Era, user: string) {
    const balancer = await startBalancer(fleet);
    const client = await connect(era, balancer.url, { token: await fleet.token(user), capabilities });
    onTestFinished(() => client.close().then(balancer.close));
    return { client, seen: balancer.seen };
  }

  test('share a session, its conversation and its end', async () => {
    const client = await fleet.clientOf('2025', 'session');
    expect(stepOf(await client.call(1, 'begin'))).toBe('paying');
    const { tools } = (await client.request(2, 'tools/list')).answer.result;
    expect(tools.map(({ name }) => name)).toContain('checkout');
    expect((await fetch(fleet.replicas[1].url, { method: 'DELETE', headers: client.headers })).status).toBe(200);
    expect(await times(3, async (replica) => (await client.request(replica, 'ping')).status)).toEqual([404, 404, 404]);
  });

  test("share a conversation's one session with an upstream, even when they race to open it", async () => {
    const client = await fleet.clientOf('2026', 'upstream session');
    const counts = await times(9, async (replica) => (await client.call(replica, 'old_count')).result.content[0].text);
    expect(counts.sort().join('')).toBe('123456789');
  });

  test('tell a stream in one replica that a call in another changed the list', async () => {
    const { client, seen } = await balanced('2025', 'listener');
    let changes = 0;
    client.setNotificationHandler(ToolListChangedNotificationSchema, () => void changes++);
    const _meta = { 'toolgate/conversation': 'shared' };
    await client.callTool({ name: 'look', arguments: {}, _meta });
    await expect.poll(() => seen.streams).toBe(1);
    const other = await fleet.clientOf('2026', 'listener');
    await client.listTools();

    const before = changes;
    await other.call(2, 'begin', {}, 'shared');
    await expect.poll(() => changes).toBeGreaterThan(before);
    expect((await client.listTools()).tools.map(({ name }) => name)).toContain('checkout');
  });

  describe.each(ERAS.flatMap((client) => ERAS.map((upstream) => [client, upstream])))(
    'between a %s client and a %s upstream',
    (era, upstreamEra) => {
      const prefix = upstreamEra === '2025' ? 'old_' : '';

      test('carry an answer to the replica that asked, and count the rounds as one call', async () => {
        const user = `asked ${era} ${upstreamEra}`;
        const { client, seen } = await balanced(era, user);
        const request = era === '2025' ? ElicitRequestSchema : 'elicitation/create';
        client.setRequestHandler(request, () => ({ action: 'accept', content: { name: 'Zoë' } }));
        const ask = () =>
          client.callTool({ name: `${prefix}ask`, arguments: {}, _meta: { 'toolgate/conversation': 'c' } });
        expect((await ask()).content[0].text).toBe('Zoë');
        expect(seen.followUps).toBe(1);
        expect(reasonOf(await ask())).toBe('limit');
        expect(await (await fleet.clientOf('2026', user)).remembered(0, 'c')).toMatchObject({ asked: 1 });
      });

      test('carry a cancellation to the upstream', async () => {
        const hold = `cancelled ${era} ${upstreamEra}`;
        const upstream = upstreamEra === '2025' ? fleet.old : fleet.shop;
        const { client, seen } = await balanced(era, hold);
        const controller = new AbortController();
        const options = [...(era === '2025' ? [undefined] : []), { signal: controller.signal }];
        const call = client.callTool({ name: `${prefix}look`, arguments: { hold } }, ...options);
        await expect.poll(() => upstream.got('look', hold)).toHaveLength(1);
        controller.abort();
        await expect(call).rejects.toThrow();
        await expect.poll(() => upstream.got('look', hold)[0].signal.aborted).toBe(true);
        // A 2026 client cancels by closing its stream.
        expect(seen.followUps).toBe(era === '2025' ? 1 : 0);
      });
    },
  );

  test.each(['ask', 'old_ask'])('take one of several racing retries of %s', async (name) => {
    const client = await fleet.clientOf('2026', `retries ${name}`, { capabilities });
    const { requestState, inputRequests } = (await client.call(0, name)).result;
    const inputResponses = { [Object.keys(inputRequests)[0]]: { action: 'accept', content: { name: 'Ann' } } };
    const retry = { name, arguments: {}, requestState, inputResponses };
    const answers = await times(6, async (replica) => (await client.request(replica, 'tools/call', retry)).answer);
    const outcomes = answers.map(({ result, error }) => error?.code ?? result.content[0].text);
    expect(outcomes.sort()).toEqual([...Array(5).fill(-32602), 'Ann']);
  });

  test.each(ERAS)('forward one of 50 racing checkouts of a %s client', async (era) => {
    const tag = `checkouts ${era}`;
    const client = await fleet.clientOf(era, tag);
    await client.call(0, 'begin');
    const answers = await times(50, (replica) => client.call(replica, 'checkout', { tag }));
    expect(answers.map(reasonOf).sort()).toEqual([...Array(49).fill('step'), undefined]);
    expect(fleet.shop.got('checkout', tag)).toHaveLength(1);
  });

  test('fill a budget exactly, over racing conversations', async () => {
    const client = await fleet.clientOf('2026', 'budget');
    const answers = await times(60, (at) => client.call(at, 'pay', { tag: 'budget', amount: 7 }, `chat ${at % 5}`));
    expect(fleet.shop.got('pay', 'budget')).toHaveLength(14);
    expect(answers.filter((answer) => reasonOf(answer) === 'limit')).toHaveLength(46);
  });

  test('lose no update of state or userState', async () => {
    const client = await fleet.clientOf('2026', 'updates');
    const answers = await times(60, (at) => client.call(at, 'add', {}, `chat ${at % 5}`));
    expect(answers.filter(reasonOf)).toEqual([]);
    expect(await times(5, (at) => client.remembered(at, `chat ${at}`))).toMatchObject(
      Array(5).fill({ items: 12, userItems: 60 }),
    );
  });
});
