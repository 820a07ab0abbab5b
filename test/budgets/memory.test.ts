import { once } from 'node:events';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fitsInHeap, structureBytes } from '../../src/common/memory.ts';
import { MemoryBudget } from '../../src/server/memory-budget.ts';
import { held, said, stage } from '../gate/support.ts';
import { ALLOW_ALL, begin, socketTo, wire } from '../protocol/support/wire.ts';
import { ERAS, rawClient } from '../support/clients.ts';

const MiB = 2 ** 20;
const text = (mebibytes: number) => 'x'.repeat(mebibytes * MiB);
const limited = (limits: object = {}) => ({
  config: { limits: { shutdown: '200ms', memory: { perUser: '4MiB', total: '64MiB' }, ...limits } },
});

describe.each(ERAS)('for a client of %s', (era) => {
  test('large bodies wait for room, and all are served', async () => {
    const slow = held();
    const { client, forwarded } = await stage(ALLOW_ALL, { slow, run: {} }, limited());
    const [heavy, quiet] = [await client(era), await client(era, { user: 'quiet' })];
    const calls = Array.from({ length: 10 }, () => heavy.call('slow', { text: text(1) }));
    await expect.poll(forwarded).toContain('slow');
    expect((await quiet.call('run', { text: text(1) })).result).toMatchObject(said('done'));
    expect((await heavy.call('run')).result).toMatchObject(said('done'));
    expect(forwarded().filter((name) => name === 'slow').length).toBeLessThanOrEqual(2);
    slow.release();
    for (const { result } of await Promise.all(calls)) expect(result).toMatchObject(said('done'));
  });

  test.each([
    ['long text', { text: text(2) }],
    ['many small objects in little text', { list: Array(60_000).fill({}) }],
  ])('a body of %s that finds no room in time is refused by name', async (_what, args) => {
    const slow = held();
    const { client, forwarded } = await stage(ALLOW_ALL, { slow, run: {} }, limited({ busyAfter: '200ms' }));
    const heavy = await client(era);
    const first = heavy.call('slow', args);
    await expect.poll(forwarded).toEqual(['slow']);
    const refused = await heavy.request('tools/call', { name: 'run', arguments: args });
    expect([refused.status, refused.text]).toEqual([503, expect.stringContaining('limits.memory.perUser')]);
    slow.release();
    await first;
    await expect.poll(async () => (await heavy.call('run', args)).result).toMatchObject(said('done'));
  });

  test('a body with too many values is refused before it is parsed', async () => {
    const { client, forwarded } = await stage(ALLOW_ALL, { run: {} }, limited());
    const refused = await (await client(era)).request('tools/call', {
      name: 'run',
      arguments: { a: Array(500_000).fill([]) },
    });
    expect([refused.status, refused.text]).toEqual([413, expect.stringContaining('limits.memory.total')]);
    expect(forwarded()).toEqual([]);
  });

  test('unread results hold the upstream back, and no other user', async () => {
    let delivered = 0;
    const large = (_args, { response, reply }) => {
      response.on('finish', () => delivered++);
      reply({ result: said(text(24)) });
    };
    const { gateway, client, forwarded } = await stage(ALLOW_ALL, { large }, limited());
    const [heavy, quiet] = [await client(era), await client(era, { user: 'quiet' })];
    const sockets = await Promise.all(Array.from({ length: 4 }, () => socketTo(gateway.url)));
    for (const socket of sockets) {
      const { body, headers } = heavy.compose('tools/call', { name: 'large' });
      socket.write(wire({ body, headers: { ...headers, connection: 'close' } }));
    }
    await expect.poll(forwarded).toHaveLength(4);
    await Promise.race(sockets.map((socket) => once(socket, 'readable')));
    expect((await quiet.call('large')).result.content[0].text).toHaveLength(24 * MiB);
    expect(delivered).toBe(2);

    const sizes = await Promise.all(sockets.map(async (socket) => Buffer.concat(await socket.toArray()).length));
    expect(Math.min(...sizes)).toBeGreaterThan(24 * MiB);
  });
});

test("the gateway's own unread results are dropped past the budget, by name", async () => {
  const tools = { wordy: { description: text(12) } };
  const { gateway, client } = await stage(ALLOW_ALL, tools, limited());
  const heavy = await client('2026');
  const socket = await socketTo(gateway.url);
  socket.write(wire(heavy.compose('tools/list')));
  await once(socket, 'readable');
  expect((await heavy.request('tools/list')).answer.error.message).toContain('limits.memory.perUser');
  expect(await (await client('2026', { user: 'quiet' })).tools()).toEqual(['wordy']);
  socket.destroy();
  await expect.poll(heavy.tools).toEqual(['wordy']);
});

test('a stream holds on to the room of the body that opened it', async () => {
  const { gateway, client } = await stage(ALLOW_ALL, { run: {} }, limited({ busyAfter: '200ms' }));
  const heavy = await client('2026');
  const stream = begin(gateway.url, heavy.compose('subscriptions/listen', { notifications: {}, padding: text(2) }));
  await expect.poll(() => stream.status).toBe(200);
  const status = async () => (await heavy.request('tools/call', { name: 'run', arguments: { a: text(2) } })).status;
  expect(await status()).toBe(503);
  stream.hangUp();
  await expect.poll(status).toBe(200);
});

test.each([
  ['no body', 100, ''],
  ['one byte of a body', 100, '{'],
  ['nothing of a large body', 8 * MiB, ''],
])('visitors who send %s shut out no other visitor', async (_what, length, sent) => {
  const limits = limited({ requests: { perUser: 5 } });
  const { gateway } = await stage(`${ALLOW_ALL}\nanonymous: true`, { run: {} }, limits);
  for (let count = 0; count < 20; count++) {
    const socket = await socketTo(gateway.url);
    await new Promise((done) => socket.write(wire({ body: sent, headers: { 'content-length': length } }), done));
  }
  const visitor = await rawClient('2026', gateway.url);
  expect((await visitor.call('run', { text: text(1) })).result).toMatchObject(said('done'));
});

test('messages that arrive in pieces all get room in the end, and never much more than the total', async () => {
  const message = fc.record({ user: fc.constantFrom('a', 'b', 'c'), pieces: fc.integer({ min: 1, max: 12 }) });
  const property = fc.asyncProperty(fc.scheduler(), fc.array(message, { maxLength: 20 }), async (turns, messages) => {
    const budget = new MemoryBudget({ perUser: 4 * MiB, total: 8 * MiB });
    const reservations = messages.map(({ user }) => budget.open(user));
    let [done, most] = [0, 0];
    for (const [at, reservation] of reservations.entries()) {
      void (async () => {
        for (let piece = 1; piece <= messages[at].pieces; piece++) {
          await turns.schedule(Promise.resolve());
          await budget.grow(reservation, piece * MiB);
          most = Math.max(
            most,
            reservations.reduce((sum, { bytes }) => sum + bytes, 0),
          );
        }
        await turns.schedule(Promise.resolve());
        budget.release(reservation);
        done++;
      })();
    }
    await turns.waitIdle();
    expect(done).toBe(messages.length);
    // The total, the reserve for light users, and one message that passes them.
    expect(most).toBeLessThanOrEqual((8 + 2 + 12) * MiB);
  });
  await fc.assert(property, { seed: 13, numRuns: 200 });
});

test('the cost of JSON is in its structure, not in what its strings hold', () => {
  expect(structureBytes(JSON.stringify('[{"a":1},\\"{},{}]\\'))).toBe(0);
  expect(structureBytes('[{},{"a":"{"}]')).toBe(3 * 64 + 2 * 16);
  expect(fitsInHeap('['.repeat(64 * MiB))).toBe(false);
  expect(fitsInHeap(`"${'['.repeat(64 * MiB)}"`)).toBe(true);
});

test.each(ERAS)('the details of a client of %s may be long, but not have very many values', async (era) => {
  const { gateway } = await stage(`${ALLOW_ALL}\nanonymous: true`, { run: {} });
  const statusWith = async (experimental: object) => {
    const [capabilities, clientInfo] = [{ experimental }, { name: 'test', version: '1' }];
    const { headers, body } =
      era === '2026'
        ? (await rawClient(era, gateway.url, { capabilities })).compose('tools/list')
        : { body: { jsonrpc: '2.0', id: 1, method: 'initialize', params: { capabilities, clientInfo } } };
    const sent = { 'content-type': 'application/json', accept: 'application/json', ...headers };
    return (await fetch(gateway.url, { method: 'POST', headers: sent, body: JSON.stringify(body) })).status;
  };
  expect(await statusWith({ icon: { src: 'x'.repeat(60_000) }, list: { items: Array(300).fill({}) } })).toBe(200);
  expect(await statusWith({ list: { items: Array(2000).fill({}) } })).toBe(400);
});

test('large facts wait for room as results do, and all calls are served', async () => {
  const slow = held();
  const policy = `${ALLOW_ALL}
facts: { cart: { tool: cart, value: 'size(result.content[0].text) > 0' } }
rules: [{ tools: slow, require: facts.cart }]`;
  const { client, forwarded } = await stage(policy, { slow, cart: () => said(text(3)), run: {} }, limited());
  const heavy = await client('2026');
  const count = (tool: string) => forwarded().filter((name) => name === tool).length;
  const calls = Array.from({ length: 8 }, () => heavy.call('slow'));
  await expect.poll(() => [count('cart'), count('slow') > 0]).toEqual([8, true]);
  const quiet = await client('2026', { user: 'quiet' });
  for (let turn = 0; turn < 5; turn++) expect((await quiet.call('cart')).result.content[0].text).toHaveLength(3 * MiB);
  expect(count('slow')).toBeLessThanOrEqual(2);
  slow.release();
  for (const { result } of await Promise.all(calls)) expect(result).toMatchObject(said('done'));
});
