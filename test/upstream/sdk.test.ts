import { describe, expect, test } from 'vitest';
import { callerOf, connect, serve, textOf } from './support/harness.ts';
import { modern, oldSse, stateless, withSessions } from './support/sdk-http.ts';

const over = (handler) => async () => ({ url: (await serve(handler())).url });
const stdio = (era) => async () => ({ command: [process.execPath, 'sdk-stdio.mjs', era] });
const asker = (user = 'ann') => callerOf(user, 'one', { capabilities: { elicitation: { form: {} } } });
const answering = (name) => ({ ask: async () => ({ result: { action: 'accept', content: { name } } }) });

const KINDS = [
  { kind: '2026 on HTTP', config: over(modern), transport: 'http', isModern: true },
  { kind: '2025 with sessions', config: over(withSessions), transport: 'http', keepsState: true },
  { kind: '2025 without sessions', config: over(stateless), transport: 'http' },
  { kind: 'HTTP+SSE', config: over(oldSse), transport: 'sse', keepsState: true },
  { kind: '2025 on stdio', config: stdio('legacy'), transport: 'stdio', keepsState: true },
  { kind: '2026 on stdio', config: stdio('modern'), transport: 'stdio', keepsState: true, isModern: true },
];

describe.each(KINDS)('an SDK server, $kind', ({ config, transport, isModern }) => {
  test('is found out, listed, called, followed and cancelled', async () => {
    const { upstream, tools, text, start, send } = await connect(await config());
    await expect.poll(tools).toContain('echo');
    const protocolVersion = isModern ? '2026-07-28' : '2025-11-25';
    expect(upstream.status()).toEqual({ name: 'test', state: 'up', transport, protocolVersion });
    expect(upstream.catalog(callerOf())).toMatchObject({
      instructions: 'Hi',
      prompts: [{ name: 'hello' }],
      resources: [{ uri: 'note://a' }],
    });
    expect(await text('echo', { text: 'héllo 🎁' })).toBe('héllo 🎁');
    const read = await send({ method: 'resources/read', params: { uri: 'note://a' } }).outcome;
    expect(read.result.contents).toEqual([{ uri: 'note://a', text: 'A' }]);

    const both = [start('progress'), start('progress')];
    for (const { outcome, heard } of both) {
      expect(textOf(await outcome)).toBe('done');
      expect(heard.map(({ params }) => params)).toEqual(
        [1, 2].map((progress) => ({ progressToken: 'mine', progress })),
      );
    }

    const waiting = start('wait');
    await expect.poll(() => waiting.heard).toHaveLength(1);
    waiting.cancel();
    expect(await waiting.outcome).toMatchObject({ failure: 'unknown' });
    await expect.poll(() => text('cancelled')).toBe('1');
  });
});

describe.each(KINDS.filter((kind) => kind.keepsState))('a server with state, $kind', ({ config }) => {
  test('keeps state, and changed lists, apart between users', async () => {
    const { text, tools, changes } = await connect(await config());
    await expect.poll(tools).toContain('echo');
    const bob = callerOf('bob');
    expect([await text('count'), await text('count'), await text('count', {}, bob)]).toEqual(['1', '2', '1']);

    await text('grow');
    await expect.poll(tools).toContain('grown');
    expect(changes).toContainEqual(['tools']);
    expect(await text('grown')).toBe('new');
    expect(await tools(bob)).not.toContain('grown');
  });
});

describe.each(KINDS.filter((kind) => kind.keepsState && !kind.isModern))('a 2025 session, $kind', ({ config }) => {
  test('asks the right client, on either stream', async () => {
    const { text } = await connect(await config());
    for (const tool of ['ask', 'ask_aside']) {
      const names = ['ann', 'bob'];
      expect(await Promise.all(names.map((name) => text(tool, {}, asker(name), answering(name))))).toEqual(names);
    }
  });

  test('is told of the real client, and logs to its conversation', async () => {
    const { text, notifications } = await connect(await config());
    const clientInfo = { name: 'real', version: '7' };
    const capabilities = { sampling: {}, tasks: {}, extensions: { 'io.modelcontextprotocol/tasks': {}, 'a/b': {} } };
    const caller = callerOf('ann', 'one', { clientInfo, capabilities, logLevel: 'warning' });
    expect(JSON.parse(await text('client', {}, caller))).toEqual([
      clientInfo,
      { sampling: {}, extensions: { 'a/b': {} } },
    ]);
    await text('log_later', {}, caller);
    await expect.poll(() => notifications).toMatchObject([{ scope: 'ann.one', params: { data: 'error' } }]);
  });
});

describe.each(KINDS.filter((kind) => kind.isModern))('a 2026 server, $kind', ({ config }) => {
  test('has its rounds passed through', async () => {
    const { call, send } = await connect(await config());
    expect((await call('ask', {}, asker())).result).toMatchObject({ resultType: 'input_required' });
    const inputResponses = { who: { action: 'accept', content: { name: 'Ann' } } };
    const params = { name: 'ask', arguments: {}, inputResponses };
    expect(textOf(await send({ method: 'tools/call', params }, asker()).outcome)).toBe('Ann');
    expect(await call('ask')).toMatchObject({ error: { code: -32021 } });
  });
});

describe('a 2026 server on HTTP', () => {
  test('gets the headers that its schema mirrors', async () => {
    const { upstream, send } = await connect(await over(modern)());
    const tool = (await upstream.catalog(callerOf())).tools.find(({ name }) => name === 'region');
    const request = { method: 'tools/call', params: { name: 'region', arguments: { region: '東京' } } };
    expect(textOf(await send({ ...request, tool }).outcome)).toBe('東京');
    expect(await send(request).outcome).toMatchObject({ error: { code: -32020 } });
  });

  test('is listened to for lists and resources, through reconnections', async () => {
    const handler = modern();
    const site = await serve(handler);
    const { upstream, tools, changes } = await connect({ url: site.url });
    await tools();
    handler.seen.extraTools.push('added');
    handler.notify.toolsChanged();
    await expect.poll(() => changes).toEqual([['tools']]);
    expect(await tools()).toContain('added');

    const updates = { ann: [], bob: [] };
    const watch = (user) => upstream.watch('note://a', callerOf(user), (update) => updates[user].push(update));
    const [ann] = [await watch('ann'), await watch('bob')];
    handler.notify.resourceUpdated('note://a');
    const update = { method: 'notifications/resources/updated', params: { uri: 'note://a' } };
    await expect.poll(() => updates).toEqual({ ann: [update], bob: [update] });

    ann.stop();
    site.dropConnections();
    const afterUpdate = () => {
      handler.notify.resourceUpdated('note://a');
      return updates.bob.length;
    };
    await expect.poll(afterUpdate).toBeGreaterThan(1);
    expect(updates.ann).toHaveLength(1);
  });
});

test('a stream that the server closes after a priming event is resumed', async () => {
  const { text } = await connect(await over(() => withSessions({ resumable: true }))());
  expect(await text('poll')).toBe('resumed');
});

test('a server is found out again whenever another takes its place', async () => {
  const site = await serve(withSessions());
  const { upstream, text } = await connect({ url: site.url });
  const strict = () => modern({ legacy: 'reject' });
  const successors = [strict, stateless, withSessions, oldSse, strict, withSessions, stateless, strict];
  expect(await text('echo', { text: 'first' })).toBe('first');
  for (const successor of successors) {
    site.handler = successor();
    expect(await text('echo', { text: successor.name })).toBe(successor.name);
  }
  await expect.poll(() => upstream.status()).toMatchObject({ state: 'up' });
});
