import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { decodeJwt } from 'jose';
import { describe, expect, test, vi } from 'vitest';
import { shareOf } from '../../src/common/fair-share.ts';
import { digest } from '../../src/store/records.ts';
import { chat, held, said, stage } from '../gate/support.ts';
import { ALLOW_ALL, begin, front, socketTo, wire } from '../protocol/support/wire.ts';
import { ERAS, post, rawClient } from '../support/clients.ts';
import { event, STREAM } from '../upstream/support/mock.ts';
import { ADMIN, api } from './support.ts';

/* Calls that are small on the wire but costly, and calls that wait behind such work. */

const POLICY = `${ALLOW_ALL}
state: { seen: [], count: 0 }
rules:
  - { tools: compare, require: 'args.ids.all(id, state.seen.exists(seen, seen == id))' }
  - { tools: [slow, run], require: 'state.count >= 0' }
  - { tools: counted, require: 'state.count == 1' }
effects:
  - { after: remember, set: { seen: args.ids } }
  - { after: count, set: { count: state.count + 1 } }
`;
const TOOLS = { remember: {}, compare: {}, run: {}, count: {}, counted: {}, slow: {} };
const IDS = Array.from({ length: 5000 }, (_, at) => `id-${at}`);
const HERE = chat('here');

test("a flood of costly calls takes turns with another user's call", async () => {
  const { gateway, client } = await stage(POLICY, TOOLS);
  const [heavy, quiet] = [await client('2026'), await client('2026', { user: 'quiet' })];
  await Promise.all([heavy.call('remember', { ids: IDS }, HERE), quiet.call('run')]);
  const flood = heavy.compose('tools/call', {
    name: 'compare',
    arguments: { ids: [...Array(40).fill(IDS.at(-1)), 'unseen'] },
    _meta: HERE,
  });
  const socket = await socketTo(gateway.url);
  socket.resume().write(wire(flood).repeat(100));
  await once(socket, 'data');

  expect((await quiet.call('run')).result).toMatchObject(said('done'));
  await expect.poll(() => gateway.audit(), { timeout: 50_000 }).toHaveLength(103);
  expect(gateway.audit().findLastIndex(({ user }) => user === 'quiet')).toBeLessThan(50);
});

/** Charges the user for so many bytes that their later steps wait at least this long. */
async function holdUp(gateway, user: string, ms: number) {
  const share = shareOf(digest(decodeJwt(await gateway.token(user)).iss, user));
  await shareOf('somebody else').received(0);
  await share.received((ms / 2 + 50) * 256 * 1024);
  return share;
}

/** A call with an effect that is open, while its user's steps are held up. */
async function behindOwnWork(user: string, ms: number) {
  const count = held();
  const config = { ...ADMIN, limits: { shutdown: '200ms' } };
  const { gateway, client, forwarded } = await stage(POLICY, { ...TOOLS, count }, { config });
  const caller = await client('2026', { user });
  const counting = caller.call('count', {}, HERE).catch(() => {});
  await expect.poll(forwarded).toEqual(['count']);
  const share = await holdUp(gateway, user, ms);
  count.release();
  await expect.poll(() => share.backlog).toBe(1);
  return { gateway, caller, counting };
}

test("a call's effects wait for its user's share, and are stored though the lease was renewed meanwhile", async () => {
  const { caller, counting } = await behindOwnWork('delayed', 3000);
  await counting;
  expect((await caller.call('counted', {}, HERE)).result).toMatchObject(said('done'));
});

test("a lease is renewed however long its user's steps wait", async () => {
  const { gateway } = await behindOwnWork('stuck', 15_000);
  await sleep(9500);
  expect((await api(gateway, 'GET', '/state?user=stuck&conversation=here')).json()).toMatchObject({ busy: true });
});

test('bodies that wait to be parsed are bounded, and the refusal names the limit', async () => {
  const { gateway, client } = await stage(POLICY, TOOLS, { config: { limits: { requests: { perUser: 5 } } } });
  const user = await client('2026', { user: 'flooding' });
  const send = () => user.request('tools/call', { name: 'run', arguments: { text: 'x'.repeat(2000) } });
  const share = await holdUp(gateway, 'flooding', 3000);
  const waiting = Array.from({ length: 1005 }, () => share.received(0));
  expect(await send()).toMatchObject({ status: 503, text: expect.stringContaining('limits.requests.perUser') });
  await Promise.all(waiting);
  expect((await send()).status).toBe(200);
});

describe('notifications', () => {
  test("are charged to their user, and their stream waits for that user's share", async () => {
    let report: (progress: number) => void;
    const run = (_args, { response, params: { _meta } }) => {
      response.writeHead(200, STREAM);
      report = (progress) =>
        response.write(
          event({ method: 'notifications/progress', params: { progressToken: _meta.progressToken, progress } }),
        );
    };
    const config = { limits: { shutdown: '200ms' } };
    const { gateway, client, forwarded } = await stage(POLICY, { ...TOOLS, run }, { config });
    const { compose } = await client('2026', { user: 'chatty' });
    const stream = begin(gateway.url, compose('tools/call', { name: 'run', _meta: { progressToken: 't' } }));
    await expect.poll(forwarded).toEqual(['run']);

    const share = await holdUp(gateway, 'chatty', 2000);
    const [timed, earlierStep] = [vi.spyOn(share, 'timed'), vi.fn()];
    void share.pace(earlierStep);
    for (const progress of [1, 2]) {
      report(progress);
      await expect.poll(stream.methods, { timeout: 10_000 }).toHaveLength(progress);
    }
    expect(earlierStep).toHaveBeenCalled();
    expect(timed).toHaveBeenCalledTimes(2);
  });

  const chunked = (text: string) => `${text.length.toString(16)}\r\n${text}\r\n`;
  test.each([
    ['chunks', ([first, last]) => [`transfer-encoding: chunked\r\n\r\n${chunked(first)}`, chunked(last) + chunked('')]],
    ['a length', ([first, last]) => [`content-length: ${(first + last).length}\r\n\r\n${first}`, last]],
    ['no framing', ([first, last]) => [`\r\n${first}`, last]],
  ])('that pause a stream with %s lose no result, though the upstream hangs up meanwhile', async (user, frame) => {
    const seen = vi.fn();
    const { gateway, client } = await stage(POLICY, { ...TOOLS, run: (_args, request) => seen(request) });
    const { compose } = await client('2026', { user });
    const stream = begin(gateway.url, compose('tools/call', { name: 'run', _meta: { progressToken: 't' } }));
    await expect.poll(() => seen).toHaveBeenCalled();

    const [{ id, params, response }] = seen.mock.lastCall;
    const [first, last] = frame([
      event({ method: 'notifications/progress', params: { progressToken: params._meta.progressToken, progress: 1 } }),
      event({ id, result: said('done') }),
    ]);
    await holdUp(gateway, user, 1000);
    response.socket.write(`HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n${first}`);
    await expect.poll(stream.methods).toHaveLength(1);
    response.socket.end(last);
    await expect.poll(() => stream.messages()[1]?.result, { timeout: 10_000 }).toMatchObject(said('done'));
  });

  test.each(['user', 'shared'])(
    'in a burst all arrive, in order, from a process of isolation: %s',
    async (isolation) => {
      const command = [process.execPath, fileURLToPath(new URL('large-stdio.mjs', import.meta.url))];
      const { url } = await front({ up: { command, isolation } });
      const { compose } = await rawClient('2026', url);
      await shareOf('somebody else').received(0);
      const stream = begin(url, compose('tools/call', { name: 'ping', _meta: { progressToken: 't' } }));
      await expect.poll(() => stream.ended, { timeout: 20_000 }).toBe(true);
      const steps = Array.from({ length: 100 }, (_, at) => at + 1);
      expect(stream.messages().map(({ params, result }) => params?.progress ?? result.content)).toEqual([
        ...steps,
        said('ok').content,
      ]);
    },
  );
});

describe('a cancellation', () => {
  async function inSession(user: string) {
    const { gateway, client, forwarded } = await stage(POLICY, TOOLS);
    const { compose, headers } = await client('2025', { user });
    const { body } = compose('tools/call', { name: 'count', arguments: { text: 'x'.repeat(2000) } });
    const cancellation = (requestId) => ({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId } });
    return {
      gateway,
      forwarded,
      send: () => post(gateway.url, body, headers),
      cancel: (id = body.id) => post(gateway.url, cancellation(id), headers),
    };
  }

  test.each([
    ['keeps it from the upstream', undefined, []],
    ['leaves it alone if it names another', 'other', ['count']],
  ])('that overtakes a call which waits to be parsed %s', async (user, id, expected) => {
    const { gateway, forwarded, send, cancel } = await inSession(user);
    const share = await holdUp(gateway, user, 2000);
    const pending = send();
    await expect.poll(() => share.backlog).toBe(1);
    await cancel(id);
    expect((await pending).messages.filter(({ result }) => result)).toHaveLength(expected.length);
    expect(forwarded()).toEqual(expected);
  });

  test('that came too late leaves a later call with the same id alone', async () => {
    const { forwarded, send, cancel } = await inSession('late');
    await send();
    await cancel();
    expect((await send()).messages.at(-1).result).toMatchObject(said('done'));
    expect(forwarded()).toEqual(['count', 'count']);
  });
});

describe.each(ERAS)('the state that the calls of a client of %s hold', (era) => {
  async function withLargeState(limits = {}) {
    const slow = held();
    const config = { limits: { memory: { perUser: '1MiB' }, ...limits } };
    const { client, forwarded } = await stage(POLICY, { ...TOOLS, slow }, { config });
    const [heavy, quiet] = [await client(era), await client(era, { user: 'quiet' })];
    // 30 KB as text, and 0.8 MB in memory.
    for (const user of [heavy, quiet]) await user.call('remember', { ids: Array(10_000).fill({}) }, HERE);
    return { heavy, quiet, slow, open: () => forwarded().filter((name) => name === 'slow').length };
  }

  test('is bounded: calls wait for room, and all are served', async () => {
    const { heavy, quiet, slow, open } = await withLargeState();
    const calls = Array.from({ length: 10 }, () => heavy.call('slow', {}, HERE));
    await expect.poll(open).toBe(2);
    expect((await quiet.call('run', {}, HERE)).result).toMatchObject(said('done'));
    expect((await heavy.call('run', {}, chat('elsewhere'))).result).toMatchObject(said('done'));
    expect(open()).toBe(2);
    slow.release();
    for (const { result } of await Promise.all(calls)) expect(result).toMatchObject(said('done'));
  });

  test('gets a call refused by name if no room comes in time, and is given back', async () => {
    const { heavy, slow, open } = await withLargeState({ busyAfter: '200ms' });
    const calls = [heavy.call('slow', {}, HERE), heavy.call('slow', {}, HERE)];
    await expect.poll(open).toBe(2);
    expect((await heavy.call('run', {}, HERE)).result).toMatchObject({
      content: [{ text: expect.stringContaining('limits.memory.perUser') }],
      _meta: { 'toolgate/refusal': { reason: 'unavailable' } },
    });
    slow.release();
    await Promise.all(calls);
    await expect.poll(async () => (await heavy.call('run', {}, HERE)).result).toMatchObject(said('done'));
  });
});
