import { describe, expect, test } from 'vitest';
import { ERAS, rawClient, reasonOf } from '../support/clients.ts';
import { event, mock, STREAM, said, tool } from '../upstream/support/mock.ts';
import { ALLOW_ALL, front, listen } from './support/wire.ts';

const capabilities = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
};

/** A server whose every answer names it and what it was asked for. `say` speaks outside any request. */
async function library(own: string, era: string) {
  const lists = {
    tools: [tool(`${own}_show`, { _meta: { ui: { resourceUri: `ui://${own}/card` } } }), tool('log')],
    prompts: [{ name: `${own}_prompt` }],
    resources: [`${own}://readme`, `${own}://other`, `ui://${own}/card`].map((uri) => ({ uri, name: uri })),
  };
  const listeners = new Set();
  const logs = ['debug', 'error'].map((level) =>
    event({ method: 'notifications/message', params: { level, data: own } }),
  );
  const site = await mock(
    {
      ...Object.fromEntries(Object.keys(lists).map((kind) => [`${kind}/list`, () => ({ [kind]: lists[kind] })])),
      'resources/templates/list': () => ({ resourceTemplates: [{ name: own, uriTemplate: `${own}://items/{id}` }] }),
      'tools/call': ({ id, params, response }) =>
        void response.writeHead(200, STREAM).end(logs.join('') + event({ id, result: said(`${own} ${params.name}`) })),
      'prompts/get': ({ params }) => ({ messages: [], description: `${own} ${params.name}` }),
      'resources/read': ({ params: { uri }, reply }) =>
        uri.endsWith('/missing')
          ? void reply({ error: { code: era === 'modern' ? -32602 : -32002, message: 'None', data: { uri } } })
          : { contents: [{ uri, text: own }] },
      'completion/complete': ({ params: { ref } }) => ({ completion: { values: [own, ref.name ?? ref.uri] } }),
      'resources/subscribe': () => ({}),
      'resources/unsubscribe': () => ({}),
      'logging/setLevel': () => ({}),
      'subscriptions/listen'({ params, response }) {
        listeners.add(response.writeHead(200, STREAM).on('close', () => listeners.delete(response)));
        response.write(event({ method: 'notifications/subscriptions/acknowledged', params }));
      },
    },
    { era, capabilities },
  );
  function say(method, params = undefined) {
    for (const response of [...listeners, ...site.state.streams.values()]) response.write(event({ method, params }));
  }
  return Object.assign(site, { lists, say, listeners });
}

describe.each(ERAS)('a client of %s, before a server of each era', (era) => {
  async function setUp(policy = ALLOW_ALL) {
    const [a, b] = [await library('a', 'modern'), await library('b', 'sessions')];
    const gateway = await front({ a: a.url, b: { url: b.url, prefix: 'x_', rename: { log: 'b_log' } } }, policy);
    const client = await rawClient(era, gateway.url);
    const ask = async (method, params = {}) => (await client.request(method, params)).answer;
    const listed = async (method, field, key) => (await ask(method)).result[field].map((entry) => entry[key]);
    return {
      ...{ a, b, gateway, client, ask },
      prompts: () => listed('prompts/list', 'prompts', 'name'),
      resources: () => listed('resources/list', 'resources', 'uri'),
      templates: () => listed('resources/templates/list', 'resourceTemplates', 'uriTemplate'),
      read: (uri) => ask('resources/read', { uri }),
      complete: (ref) => ask('completion/complete', { ref, argument: { name: 'id', value: '' } }),
    };
  }

  test('sees one merged server, and each request goes to its owner under its own name', async () => {
    const { client, ask, prompts, resources, templates, read, complete } = await setUp();
    expect(await client.tools()).toEqual(['a_show', 'log', 'x_b_show', 'b_log']);
    expect(await prompts()).toEqual(['a_prompt', 'x_b_prompt']);
    expect(await resources()).toHaveLength(6);
    expect(await templates()).toEqual(['a://items/{id}', 'b://items/{id}']);

    expect((await client.call('b_log')).result).toMatchObject(said('b log'));
    for (const name of ['b_show', 'x_log']) expect((await client.call(name)).error.code).toBe(-32602);
    expect((await ask('prompts/get', { name: 'x_b_prompt' })).result.description).toBe('b b_prompt');
    expect((await complete({ type: 'ref/prompt', name: 'x_b_prompt' })).result.completion.values).toEqual([
      'b',
      'b_prompt',
    ]);
    for (const own of ['a', 'b']) {
      for (const uri of [`${own}://readme`, `${own}://items/7`, `ui://${own}/card`]) {
        expect((await read(uri)).result.contents).toEqual([{ uri, text: own }]);
      }
      expect((await complete({ type: 'ref/resource', uri: `${own}://items/{id}` })).result.completion.values[0]).toBe(
        own,
      );
    }
    for (const uri of ['a://items/missing', 'b://items/missing', 'c://readme']) {
      expect((await read(uri)).error).toMatchObject({ code: era === '2025' ? -32002 : -32602, data: { uri } });
    }
  });

  test('gets prompts, resources and completions by grant, step and rule, and a widget with its tool', async () => {
    const { client, ask, prompts, resources, templates, read, complete } = await setUp(`
allow: { resources: "a://items/*" }
steps:
  first: { tools: log }
  second: { tools: a_show, prompts: a_prompt, resources: "b://readme" }
rules:
  - { prompts: a_prompt, require: args.topic != "secret" }
  - { resources: "a://items/9", roles: admin }
effects: [{ after: log, step: second }]`);
    const prompt = (topic) => ask('prompts/get', { name: 'a_prompt', arguments: { topic } });
    expect(await prompts()).toEqual(era === '2025' ? [] : ['a_prompt']);
    expect(await templates()).toEqual(['a://items/{id}']);
    expect([reasonOf(await prompt('any')), reasonOf(await read('b://readme'))]).toEqual(['step', 'step']);
    expect(await complete({ type: 'ref/prompt', name: 'a_prompt' })).toHaveProperty('error');
    expect(await read('ui://a/card')).toHaveProperty('result');
    for (const uri of ['ui://b/card', 'a://items/9']) expect(await read(uri)).toHaveProperty('error');

    await client.call('log');
    expect([await prompts(), await resources()]).toEqual([['a_prompt'], ['ui://a/card', 'b://readme']]);
    for (const answer of [await prompt('any'), await read('b://readme')]) expect(answer).toHaveProperty('result');
    expect(reasonOf(await prompt('secret'))).toBe('condition');
  });

  test('hears of changed lists, and of a reload', async () => {
    const { a, b, gateway, client, prompts, resources } = await setUp();
    const stream = await listen(gateway.url, client);
    a.lists.prompts.push({ name: 'new' });
    a.say('notifications/prompts/list_changed');
    await expect.poll(stream.methods).toContain('notifications/prompts/list_changed');
    expect(await prompts()).toContain('new');

    b.lists.resources.push({ name: 'new', uri: 'b://new' });
    b.say('notifications/resources/list_changed');
    await expect.poll(stream.methods).toContain('notifications/resources/list_changed');
    expect(await resources()).toContain('b://new');

    expect(stream.methods()).not.toContain('notifications/tools/list_changed');
    await gateway.setPolicy('upstreams: [a]\nallow: { tools: log }');
    await expect.poll(stream.methods).toContain('notifications/tools/list_changed');
  });

  test('hears of the resources that it follows and may read, until it leaves', async () => {
    const { a, b, gateway, client } = await setUp('allow: { resources: ["*://readme", "a://other"] }');
    const stream = await listen(gateway.url, client, ['a://readme', 'b://readme', 'b://other']);
    for (const uri of ['a://other', 'a://readme']) a.say('notifications/resources/updated', { uri });
    for (const uri of ['b://other', 'b://readme']) b.say('notifications/resources/updated', { uri });
    const updated = () => [...new Set(stream.messages().flatMap(({ params }) => params?.uri ?? []))].sort();
    await expect.poll(updated).toEqual(['a://readme', 'b://readme']);

    if (era === '2026') {
      const messages = stream.messages().map(({ params }) => params);
      expect(messages[0].notifications.resourceSubscriptions).toEqual(['a://readme', 'b://readme']);
      expect(messages.map(({ _meta }) => _meta['io.modelcontextprotocol/subscriptionId'])).toEqual(
        messages.map(() => 1),
      );
    }
    const listening = a.listeners.size;
    stream.hangUp();
    await expect.poll(() => [a.listeners.size, b.got('resources/unsubscribe').length]).toEqual([listening - 1, 1]);
  });

  test.each(['log', 'b_log'])('gets the logs of %s at the level that it asked for', async (name) => {
    const { client } = await setUp();
    async function levels(_meta = undefined) {
      const { messages } = await client.request('tools/call', { name, _meta });
      return messages.flatMap(({ params }) => params?.level ?? []);
    }
    expect(await levels()).toEqual(era === '2025' ? ['debug', 'error'] : []);
    if (era === '2025') await client.request('logging/setLevel', { level: 'info' });
    expect(await levels(era === '2026' ? { 'io.modelcontextprotocol/logLevel': 'info' } : undefined)).toEqual([
      'error',
    ]);
  });
});

test('an announcement that changes nothing is passed on only from a 2026 server', async () => {
  const [a, b] = [await library('a', 'modern'), await library('b', 'sessions')];
  const gateway = await front({ a: a.url, b: { url: b.url, prefix: 'x_' } });
  const stream = await listen(gateway.url, await rawClient('2026', gateway.url));
  b.say('notifications/tools/list_changed');
  await expect.poll(() => b.got('resources/templates/list')).toHaveLength(2);
  a.say('notifications/prompts/list_changed');
  await expect.poll(() => stream.methods().slice(1)).toEqual(['notifications/prompts/list_changed']);
});

test('a 2025 client subscribes and unsubscribes while its stream is open', async () => {
  const b = await library('b', 'sessions');
  const gateway = await front({ b: b.url });
  const client = await rawClient('2025', gateway.url);
  const stream = await listen(gateway.url, client);
  for (const uri of ['b://readme', 'b://other']) await client.request('resources/subscribe', { uri });
  await client.request('resources/unsubscribe', { uri: 'b://readme' });
  for (const uri of ['b://readme', 'b://other']) b.say('notifications/resources/updated', { uri });
  await expect.poll(() => [...new Set(stream.messages().map(({ params }) => params.uri))]).toEqual(['b://other']);
});
