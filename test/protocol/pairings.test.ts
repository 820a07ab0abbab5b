import { join } from 'node:path';
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect, ERAS, rawClient } from '../support/clients.ts';
import { serve } from '../upstream/support/harness.ts';
import { modern, oldSse, withSessions } from '../upstream/support/sdk-http.ts';
import { legacyAsker, modernAsker } from './support/askers.mjs';
import { ALLOW_ALL, begin, front } from './support/wire.ts';

const over = (handler, make) => async () => (await serve(handler({ make }))).url;
const stdio = (era) => () => ({
  command: [process.execPath, join(import.meta.dirname, 'support/askers-stdio.mjs'), era],
  roots: true,
});
const SERVERS = {
  '2025 on HTTP': over(withSessions, legacyAsker),
  'HTTP+SSE': over(oldSse, legacyAsker),
  '2025 on stdio': stdio('legacy'),
  '2026 on HTTP': over(modern, modernAsker),
  '2026 on stdio': stdio('modern'),
  'both eras on stdio': stdio('both'),
};
const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, roots: { listChanged: true } };
const ANSWERS = {
  form: { action: 'accept', content: { name: 'Ann' } },
  url: { action: 'accept' },
  sampling: { role: 'assistant', model: 'm', content: { type: 'text', text: 'sampled' } },
  roots: { roots: [{ uri: 'file:///work' }] },
};

async function answeringClient(era, url, answers = ANSWERS) {
  const client = await connect(era, url, { capabilities });
  onTestFinished(() => client.close());
  const on = (schema, handler) =>
    client.setRequestHandler(era === '2025' ? schema : schema.shape.method.value, handler);
  on(ElicitRequestSchema, ({ params }) => answers[params.mode ?? 'form']);
  on(CreateMessageRequestSchema, () => answers.sampling);
  on(ListRootsRequestSchema, () => answers.roots);
  async function call(name, options = {}) {
    const { content } = await client.callTool({ name, arguments: {} }, ...(era === '2025' ? [undefined] : []), options);
    return content[0].text;
  }
  return { client, call };
}

describe.each(ERAS)('the official %s client', (era) => {
  test.each(Object.keys(SERVERS))('is asked, told of progress and heard cancelling by a server of %s', async (kind) => {
    const gateway = await front({ up: await SERVERS[kind]() });
    const { client, call } = await answeringClient(era, gateway.url);
    await expect.poll(async () => (await client.listTools()).tools.length).toBeGreaterThan(0);

    for (const [key, answer] of Object.entries(ANSWERS)) {
      expect(JSON.parse(await call(`ask_${key}`))).toEqual([answer]);
    }
    expect(JSON.parse(await call('ask_all'))).toEqual(Object.values(ANSWERS));

    const cancelling = new AbortController();
    await expect(call('wait', { signal: cancelling.signal, onprogress: () => cancelling.abort() })).rejects.toThrow();
    await expect.poll(() => call('cancelled')).toBe('1');
  });
});

test.each(['2025 on HTTP', 'HTTP+SSE', '2025 on stdio'])("a client's new roots reach a server of %s", async (kind) => {
  const gateway = await front({ up: await SERVERS[kind]() });
  const answers = { ...ANSWERS };
  const { client, call } = await answeringClient('2025', gateway.url, answers);
  await expect.poll(() => call('known_roots')).toBe('[]');
  answers.roots = { roots: [{ uri: 'file:///elsewhere' }] };
  await client.sendRootsListChanged();
  await expect.poll(() => call('known_roots')).toBe(JSON.stringify(answers.roots.roots));
});

describe('a question that gets no answer', () => {
  const TAKES_TURNS = `${ALLOW_ALL}\nstate: { n: 0 }\neffects: [{ after: [ask_form, count], set: { n: state.n + 1 } }]`;

  async function ask(era, kind, limits) {
    const gateway = await front({ up: await SERVERS[kind]() }, TAKES_TURNS, { limits });
    const client = await rawClient(era, gateway.url, { capabilities });
    const stream = begin(gateway.url, client.compose('tools/call', { name: 'ask_form' }));
    await expect.poll(() => stream.text).toContain('Name?');
    const goesOn = async () => expect((await client.call('count')).result.isError).toBeUndefined();
    return { client, stream, goesOn };
  }

  test.each(['2025 on HTTP', '2026 on HTTP'])('is withdrawn from a 2025 client in time (%s)', async (kind) => {
    const { stream, goesOn } = await ask('2025', kind, { answerWithin: '300ms' });
    await expect.poll(() => stream.ended).toBe(true);
    expect(stream.methods()).toEqual(['elicitation/create', 'notifications/cancelled']);
    await goesOn();
  });

  test.each(['2025 on HTTP', '2026 on HTTP'])('is given up when a 2025 client hangs up (%s)', async (kind) => {
    const { stream, goesOn } = await ask('2025', kind, {});
    stream.hangUp();
    await goesOn();
  });

  test('frees the conversation of a 2026 client that never comes back', async () => {
    const { client, stream, goesOn } = await ask('2026', '2025 on HTTP', { answerWithin: '300ms' });
    await goesOn();
    const { requestState } = stream.messages()[0].result;
    const late = await client.request('tools/call', { name: 'ask_form', requestState, inputResponses: {} });
    expect(late.answer.error.message).toContain('expired');
  });

  test('counts towards limits.requests until it is answered', async () => {
    const { client, stream } = await ask('2026', '2025 on HTTP', { requests: { perUser: 1 } });
    expect((await client.call('ask_roots')).result.content[0].text).toContain('limits.requests.perUser');
    const { requestState, inputRequests } = stream.messages()[0].result;
    const inputResponses = { [Object.keys(inputRequests)[0]]: ANSWERS.form };
    expect((await client.request('tools/call', { name: 'ask_form', requestState, inputResponses })).text).toContain(
      'Ann',
    );
    expect((await client.call('ask_roots')).result.resultType).toBe('input_required');
  });

  test.each(ERAS)('is not put to a %s client that lacks its mode', async (era) => {
    const gateway = await front({ up: await SERVERS['2025 on HTTP']() });
    const client = await rawClient(era, gateway.url, { capabilities: { elicitation: {} } });
    expect((await client.call('ask_url')).result.content[0].text).toContain('cannot be asked');
  });
});
