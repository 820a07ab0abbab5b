import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { held, stage, stepOf, TWO_STEP_TOOLS, TWO_STEPS } from '../gate/support.ts';
import { connect, ERAS, post } from '../support/clients.ts';
import { event, STREAM, said, tool } from '../upstream/support/mock.ts';
import { ALLOW_ALL, begin } from './support/wire.ts';

const BIG = '9007199254740993';
const answerTo = (id, result) => JSON.stringify({ jsonrpc: '2.0', id, result });
const textOf = (answer) => answer.result.content[0].text;

describe.each(ERAS)('for a client of %s', (era) => {
  async function setUp(tools, options = {}, policy = ALLOW_ALL) {
    const staged = await stage(policy, tools, options);
    return { ...staged, client: await staged.client(era) };
  }

  test('every page of a list is read, though one is wholly hidden', async () => {
    const names = Array.from({ length: 250 }, (_, at) => `${at >= 100 && at < 200 ? 'hidden' : 'shown'}_${at}`);
    function page({ params: { cursor = 0 } }) {
      const next = Number(cursor) + 100;
      return {
        tools: names.slice(cursor, next).map((name) => tool(name)),
        nextCursor: next < 250 ? `${next}` : undefined,
      };
    }
    const { client } = await setUp({}, { methods: { 'tools/list': page } }, 'allow: { tools: shown_* }');
    expect(await client.tools()).toEqual(names.filter((name) => name.startsWith('shown')));
  });

  test('a definition arrives whole, and an invalid one costs only itself', async () => {
    const rich = tool('rich', {
      _meta: { 'vendor/key': [1] },
      annotations: { readOnlyHint: true },
      outputSchema: { type: 'object', properties: { a: { type: 'string' } } },
      icons: [{ src: 'data:image/png;base64,' }],
      securitySchemes: [{ type: 'noauth' }],
      unknown: { field: null },
    });
    const tools = {
      rich,
      wrongInput: { inputSchema: { type: 'object', properties: { a: { type: 'nonsense' } } } },
      wrongOutput: { outputSchema: { type: 'object', properties: { a: { $ref: '#/nowhere' } } } },
      good: {},
    };
    const { client, gateway } = await setUp(tools);
    expect((await client.request('tools/list')).answer.result.tools[0]).toEqual(rich);

    const official = await connect(era, gateway.url, { token: await gateway.token() });
    expect((await official.listTools()).tools.map(({ name }) => name)).toContain('good');
    expect(await official.callTool({ name: 'good' })).toMatchObject(said('done'));
    await official.close();
  });

  test('long numbers keep their digits in arguments, results, ids and progress tokens', async () => {
    function run(_args, { id, params, response }) {
      const progress = event({ method: 'notifications/progress', params: { ...params._meta, progress: 1 } });
      const answer = event({ id, result: { content: [], structuredContent: { n: 'BIG' } } });
      response.writeHead(200, STREAM).end(progress + answer.replace('"BIG"', BIG));
    }
    const { client, gateway, upstream } = await setUp({ run });
    const call = { name: 'run', arguments: { n: 'BIG' }, _meta: { progressToken: 'BIG' } };
    const { body, headers } = client.compose('tools/call', call);
    const { text } = await post(gateway.url, JSON.stringify({ ...body, id: 'BIG' }).replaceAll('"BIG"', BIG), headers);
    expect(upstream.got('tools/call')[0].body).toContain(`"n":${BIG}`);
    for (const key of ['n', 'id', 'progressToken']) expect(text).toContain(`"${key}":${BIG}`);
  });

  test.each([[[1, 2]], ['text']])('structured content %j is unchanged, also under hints', async (structuredContent) => {
    const look = () => ({ content: [], structuredContent });
    const { client } = await setUp({ ...TWO_STEP_TOOLS, look }, {}, TWO_STEPS);
    expect((await client.call('look')).result.structuredContent).toEqual(structuredContent);
  });

  test('an error result is delivered, and changes no step', async () => {
    const next = () => ({ ...said('no'), isError: true });
    const { client } = await setUp({ ...TWO_STEP_TOOLS, next }, {}, TWO_STEPS);
    const answer = await client.call('next');
    expect([answer.result.isError, textOf(answer), stepOf(answer)]).toEqual([true, 'no', 'first']);
  });

  test('an answer is read however it is framed', async () => {
    const sending =
      (headers, encode) =>
      async (_args, { id, response }) => {
        const bytes = Buffer.from(encode(answerTo(id, said('🎁'))));
        const cut = Math.max(bytes.indexOf('🎁') + 2, 2);
        response.writeHead(200, { 'content-type': 'application/json', ...headers }).write(bytes.subarray(0, cut));
        await sleep(10);
        response.end(bytes.subarray(cut));
      };
    const tools = {
      split: sending({}, String),
      gzip: sending({ 'content-encoding': 'gzip' }, gzipSync),
      brotli: sending({ 'content-encoding': 'br' }, brotliCompressSync),
      events: sending(
        STREAM,
        (json) => `id: 0\r\ndata:\r\n\r\n: hi\r\ndata: ${json.replace(',', ',\r\ndata:')}\r\n\r\n`,
      ),
    };
    const { client } = await setUp(tools);
    for (const name of Object.keys(tools)) expect(textOf(await client.call(name))).toBe('🎁');
  });

  test('a 20 MiB result arrives whole', async () => {
    const words = '🎁"\n'.repeat((20 * 2 ** 20) / 8);
    const { client } = await setUp({ big: () => said(words) });
    expect(textOf(await client.call('big')) === words).toBe(true);
  });

  test('a trailing slash and a byte-order mark are served like any request', async () => {
    const { client, gateway } = await setUp({ run: {} });
    const { body, headers } = client.compose('tools/call', { name: 'run' });
    const stream = begin(`${gateway.url}/`, { body, headers });
    await expect.poll(() => stream.messages().map(textOf)).toEqual(['done']);
    expect(textOf((await post(gateway.url, `\ufeff${JSON.stringify(body)}`, headers)).answer)).toBe('done');
  });

  test("each progress arrives before the next is sent, with the client's token", async () => {
    const calls = [];
    const { client, gateway } = await setUp({ slow: (_args, seen) => void calls.push(seen) });
    const stream = begin(gateway.url, client.compose('tools/call', { name: 'slow', _meta: { progressToken: 'mine' } }));
    await expect.poll(() => calls.length).toBe(1);
    const [{ id, response, params }] = calls;
    const { progressToken } = params._meta;
    response.writeHead(200, STREAM);
    for (const progress of [1, 2, 3]) {
      response.write(event({ method: 'notifications/progress', params: { progressToken, progress } }));
      await expect.poll(() => stream.messages().at(-1)?.params).toEqual({ progressToken: 'mine', progress });
    }
    response.end(event({ id, result: said('done') }));
  });

  test('comments hold a silent call open until it completes', async () => {
    const slow = held();
    const { client, gateway } = await setUp({ slow }, { config: { limits: { keepAlive: '40ms' } } });
    const stream = begin(gateway.url, client.compose('tools/call', { name: 'slow' }));
    await expect.poll(() => stream.text).toMatch(/^(:\n\n){10}/);
    slow.release();
    await expect.poll(() => stream.messages().map(textOf)).toEqual(['done']);
  });

  test('two calls in flight with one id each get their own answer', async () => {
    const tools = { one: held(said('one')), two: held(said('two')) };
    const { client, gateway, forwarded } = await setUp(tools, { era: 'sessions' });
    const answers = Object.keys(tools).map((name) => {
      const { body, headers } = client.compose('tools/call', { name });
      return post(gateway.url, { ...body, id: 7 }, headers);
    });
    await expect.poll(forwarded).toHaveLength(2);
    tools.two.release();
    expect((await answers[1]).answer).toMatchObject({ id: 7, result: said('two') });
    tools.one.release();
    expect((await answers[0]).answer).toMatchObject({ id: 7, result: said('one') });
  });

  test('after an upstream restart, a call goes through once on a new session', async () => {
    const { client, upstream, forwarded } = await setUp(
      { run: (_args, { session }) => said(session) },
      { era: 'sessions' },
    );
    const first = textOf(await client.call('run'));
    upstream.state.sessions.clear();
    expect(textOf(await client.call('run'))).not.toBe(first);
    expect(forwarded()).toEqual(['run', 'run']);
  });
});

test("a 2026 server's list as structured content is wrapped for a 2025 client, whose SDK needs an object", async () => {
  const outputSchema = { type: 'array', items: { $ref: '#/$defs/item' }, $defs: { item: { type: 'number' } } };
  const run = () => ({ resultType: 'complete', content: [], structuredContent: [1, 2] });
  const { gateway } = await stage(ALLOW_ALL, { list: { outputSchema, run } });
  for (const [era, expected] of Object.entries({ 2025: { result: [1, 2] }, 2026: [1, 2] })) {
    const client = await connect(era, gateway.url, { token: await gateway.token() });
    await client.listTools();
    expect((await client.callTool({ name: 'list' })).structuredContent).toEqual(expected);
    await client.close();
  }
});
