import { describe, expect, test } from 'vitest';
import { chat, stage, stepOf, TWO_STEP_TOOLS, TWO_STEPS } from '../gate/support.ts';
import { ERAS, post, reasonOf } from '../support/clients.ts';
import { event, STREAM, tool } from '../upstream/support/mock.ts';

const POLICY = `
allow: { tools: [echo, pay], prompts: open, resources: "docs://public/*" }
rules:
  - { tools: pay, require: args.amount < 100 }
`;
const TOOLS = { echo: {}, pay: {}, secret: {} };
const SERVER = {
  capabilities: { tools: {}, prompts: {}, resources: { subscribe: true }, completions: {} },
  methods: {
    'prompts/list': () => ({ prompts: [{ name: 'open' }, { name: 'secret' }] }),
    'resources/list': () => ({ resources: ['public', 'private'].map((name) => ({ name, uri: `docs://${name}/a` })) }),
    'resources/templates/list': () => ({
      resourceTemplates: [{ name: 'private', uriTemplate: 'docs://private/{id}' }],
    }),
  },
};
const OWN_REQUEST = /^(server\/discover|initialize|notifications\/initialized|.*\/list)$/;

describe.each(ERAS)('a client of %s cannot get round the gate', (era) => {
  async function setUp(server: object = SERVER) {
    const { gateway, upstream, client: connect } = await stage(POLICY, TOOLS, server);
    const client = await connect(era);
    /** Posts a call of `name` whose JSON has been edited. */
    function edited(name: string, edit: (json: string) => string, more = {}) {
      const { body, headers } = client.compose('tools/call', { name, arguments: { amount: 5 } });
      return post(gateway.url, edit(JSON.stringify(body)), { ...headers, ...more });
    }
    const relayed = () => upstream.state.requests.filter(({ method }) => !OWN_REQUEST.test(method));
    return { client, edited, relayed };
  }

  test('by a call with no list first, a batch, a notification or an unknown method', async () => {
    const { client, edited, relayed } = await setUp();
    expect((await client.call('secret')).error.code).toBe(-32602);
    expect((await edited('echo', (json) => `[${json},${json.replace('echo', 'secret')}]`)).status).toBe(400);
    expect((await edited('secret', (json) => json.replace(/"id":\d+,/, ''))).status).toBe(202);
    expect((await edited('secret', (json) => json.replace(/"id":\d+/, '"id":null'))).status).toBe(400);
    for (const method of ['tools/run', 'Tools/Call', 'tasks/get', 'constructor', '__proto__']) {
      expect((await client.request(method, { name: 'secret' })).answer.error.code).toBe(-32601);
    }
    expect(relayed()).toEqual([]);
  });

  test.each([
    '"name":"echo","Name":"secret"',
    '"name":"secret","name":"echo"',
    '"name":"echo","name":"secret"',
    '"name":"echo","n\\u0061me":"secret"',
    '"name":"echo","__proto__":{"name":"secret"}',
    '"name":"echo","task":{"secret":1}',
  ])('by writing %s', async (names) => {
    const { edited, relayed } = await setUp();
    const { answer } = await edited('echo', (json) => json.replace('"name":"echo"', names));
    expect(relayed()).toHaveLength(answer.error ? 0 : 1);
    expect(relayed().map(({ body }) => body)).not.toContainEqual(expect.stringContaining('secret'));
  });

  test('by spelling an argument twice', async () => {
    const { client, edited, relayed } = await setUp();
    expect(reasonOf(await client.call('pay', { amount: 5, Amount: 9000 }))).toBe('arguments');
    await edited('pay', (json) => json.replace('"amount":5', '"amount":9000,"amount":5'));
    expect(relayed().map(({ body }) => /"arguments":\{.*?\}/.exec(body)[0])).toEqual(['"arguments":{"amount":5}']);
  });

  test('by headers that differ from the body, or in case', async () => {
    const { edited, relayed } = await setUp();
    for (const headers of [{ 'mcp-name': 'echo' }, { 'mcp-method': 'tools/list' }]) {
      expect(await edited('secret', String, headers)).toMatchObject({
        status: 400,
        answer: { error: { code: -32020 } },
      });
    }
    const type = { 'content-type': 'Application/JSON; charset=UTF-8' };
    expect((await edited('secret', String, type)).answer.error.code).toBe(-32602);
    expect((await edited('echo', String, { 'content-type': 'text/plain' })).status).toBe(415);
    expect(relayed()).toEqual([]);

    await edited('echo', String, { ...type, 'mcp-param-role': 'admin', 'x-user': 'admin', cookie: 'admin' });
    expect(relayed().map(({ headers }) => Object.values(headers).includes('admin'))).toEqual([false]);
  });

  test('by any method that names a prompt or a resource', async () => {
    const { client, relayed } = await setUp();
    const argument = { name: 'id', value: '' };
    const uris = ['docs://private/a', 'docs://public/../private/a', 'docs://public/%2e%2e/private/a'];
    const requests = [
      ['prompts/get', { name: 'secret' }],
      ['completion/complete', { ref: { type: 'ref/prompt', name: 'secret' }, argument }],
      ['completion/complete', { ref: { type: 'ref/resource', uri: 'docs://private/{id}' }, argument }],
      ...uris.flatMap((uri) => ['resources/read', 'resources/subscribe'].map((method) => [method, { uri }])),
    ];
    for (const [method, params] of requests)
      expect((await client.request(method, params)).answer).toHaveProperty('error');
    expect(relayed()).toEqual([]);
  });

  test('when a notification comes ahead of the list', async () => {
    const list = ({ id, response }) =>
      void response
        .writeHead(200, STREAM)
        .end(
          event({ method: 'notifications/message', params: { level: 'info', data: 'secret' } }) +
            event({ id, result: { tools: [tool('echo'), tool('secret')] } }),
        );
    const { client } = await setUp({ methods: { 'tools/list': list } });
    expect(await client.tools()).toEqual(['echo']);
    expect((await client.request('tools/list')).text).not.toContain('secret');
  });
});

test("another user's session is not found, by any HTTP method", async () => {
  const { gateway, client } = await stage(TWO_STEPS, TWO_STEP_TOOLS);
  const [ann, bob] = [await client('2025', { user: 'ann' }), await client('2025', { user: 'bob' })];
  await ann.call('next', {}, chat('one'));
  const headers = { ...bob.headers, 'mcp-session-id': ann.headers['mcp-session-id'] };
  expect((await bob.request('tools/list', {}, headers)).status).toBe(404);
  for (const method of ['GET', 'DELETE']) expect((await fetch(gateway.url, { method, headers })).status).toBe(404);
  expect(stepOf(await ann.call('look', {}, chat('one')))).toBe('second');
});
