import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stage } from '../gate/support.ts';
import { ERAS } from '../support/clients.ts';
import { said } from '../upstream/support/mock.ts';

const RUNS = Number(process.env.FUZZ_RUNS ?? 1000);
const SEED = Number(process.env.FUZZ_SEED ?? 1);

const POLICY = `
allow: { tools: [echo, pay, note], prompts: open, resources: "docs://public/*" }
state: { notes: 0 }
rules: [{ tools: pay, require: args.amount < 100 }]
effects: [{ after: note, set: { notes: state.notes + 1 } }]
`;
const mirrored = { type: 'object', properties: { text: { type: 'string', 'x-mcp-header': 'Text' } } };
const TOOLS = { echo: { inputSchema: mirrored }, pay: {}, note: {}, secret: {} };
const SERVER = {
  capabilities: { tools: {}, prompts: {}, resources: {}, completions: {} },
  methods: {
    'prompts/list': () => ({ prompts: [{ name: 'open' }, { name: 'secret' }] }),
    'resources/list': () => ({ resources: [{ name: 'a', uri: 'docs://public/a' }] }),
    'prompts/get': () => ({ messages: [] }),
    'resources/read': () => ({ contents: [] }),
    'completion/complete': () => said('none'),
  },
};

/** What the policy allows, said again without the gateway. */
const ALLOWED = {
  'tools/call': ({ name, arguments: args }) =>
    name === 'echo' || name === 'note' || (name === 'pay' && args.amount < 100 && !('Amount' in args)),
  'prompts/get': ({ name }) => name === 'open',
  'resources/read': ({ uri }) => new URL(uri).href.startsWith('docs://public/'),
  'completion/complete': ({ ref }) => ref.name === 'open' || ref.uri === 'docs://public/a',
};
const OWN_REQUEST = /^(server\/discover|initialize|notifications\/initialized|.*\/list)$/;

const REQUESTS = [
  ['tools/call', { name: 'echo', arguments: {} }],
  ['tools/call', { name: 'note' }],
  ['tools/call', { name: 'pay', arguments: { amount: 5 } }],
  ['tools/call', { name: 'pay', arguments: { amount: 9000 } }],
  ['tools/call', { name: 'secret', arguments: {} }],
  ['tools/list', {}],
  ['prompts/get', { name: 'open', arguments: {} }],
  ['resources/read', { uri: 'docs://public/a' }],
  ['resources/subscribe', { uri: 'docs://public/a' }],
  ['completion/complete', { ref: { type: 'ref/prompt', name: 'open' }, argument: {} }],
  ['subscriptions/listen', { notifications: { toolsListChanged: true, resourceSubscriptions: ['docs://public/a'] } }],
  ['logging/setLevel', { level: 'info' }],
  ['notifications/cancelled', { requestId: 1 }],
  ['initialize', { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'a' } }],
];
const KEYS =
  `id method params result error name Name arguments amount Amount text uri ref cursor requestState inputResponses
  _meta progressToken traceparent tracestate toolgate/conversation openai/session elicitation extensions __proto__
  constructor toJSON toString valueOf io.modelcontextprotocol/logLevel`.split(/\s+/);
const WORDS = `secret echo pay open tools/call __proto__ constructor docs://private/a docs://public/../private/a
  docs://public/%2e%2e/a docs://public/% \ud800 \0 =?base64?!?= 2026-07-28 2025-11-25`.split(/\s+/);
const HEADERS = 'mcp-name mcp-method mcp-protocol-version mcp-session-id mcp-param-text accept traceparent'.split(' ');

const key = fc.constantFrom(...KEYS);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.constantFrom(...WORDS, null, true, '', 0, -1, 9000, 1e308, 'LONG'),
    fc.string({ unit: 'binary', maxLength: 4 }),
    fc.array(tie('value'), { maxLength: 2 }),
    fc.dictionary(key, tie('value'), { maxKeys: 2 }),
  ),
}));
const mutation = fc.record({
  request: fc.constantFrom(...REQUESTS),
  fields: fc.array(fc.tuple(fc.nat(), fc.option(key, { freq: 2 }), fc.option(value, { nil: undefined })), {
    maxLength: 3,
  }),
  header: fc.option(fc.tuple(fc.constantFrom(...HEADERS), fc.string({ maxLength: 12 })), { freq: 2 }),
  byte: fc.oneof({ arbitrary: fc.constant(null), weight: 6 }, fc.tuple(fc.nat(), fc.nat(255))),
});

const objectsIn = (item) => (item && typeof item === 'object' ? [item, ...Object.values(item).flatMap(objectsIn)] : []);

/** A valid request with fields, a header and a byte changed. */
function mutate(client, { request: [method, params], fields, header, byte }) {
  const { body, headers } = structuredClone(client.compose(method, params));
  for (const [at, added, item] of fields) {
    const objects = objectsIn(body);
    const target = objects[at % objects.length];
    const name = added ?? Object.keys(target).at((at % 7) % Object.keys(target).length) ?? 'name';
    Object.defineProperty(target, name, { value: structuredClone(item), enumerable: true, configurable: true });
  }
  const named = body.params?.name ?? body.params?.uri;
  if (headers['mcp-name'] && typeof named === 'string')
    headers['mcp-name'] = `=?base64?${Buffer.from(named).toString('base64')}?=`;
  const bytes = Buffer.from(JSON.stringify(body).replaceAll('"LONG"', '90071992547409931'));
  if (byte) bytes[byte[0] % bytes.length] = byte[1];
  return {
    body: bytes,
    headers: { 'content-type': 'application/json', ...headers, ...Object.fromEntries([header ?? ['x', '']]) },
  };
}

test.each(ERAS)(
  'mutated %s requests are all answered, and only what was judged is forwarded',
  async (era) => {
    const { gateway, upstream, client: connect } = await stage(POLICY, TOOLS, SERVER);
    const client = await connect(era);
    const forwarded = [];
    const property = fc.asyncProperty(mutation, async (changes) => {
      const signal = AbortSignal.timeout(10_000);
      const response = await fetch(gateway.url, { method: 'POST', signal, ...mutate(client, changes) });
      const relayed = upstream.state.requests.splice(0).filter(({ method }) => !OWN_REQUEST.test(method));
      if (response.headers.get('content-type') === 'text/event-stream') await response.body.cancel();
      else if (response.status !== 202) expect(await response.json()).toMatchObject({ jsonrpc: '2.0' });
      expect(response.status).toBeLessThan(500);
      expect(relayed.length).toBeLessThan(2);
      for (const { method, params } of relayed) expect(ALLOWED[method](params)).toBe(true);
      forwarded.push(...relayed.map(({ method }) => method));
    });
    await fc.assert(property, { seed: SEED, numRuns: RUNS });

    expect(new Set(forwarded)).toEqual(new Set(Object.keys(ALLOWED)));
    const calls = forwarded.filter((method) => method === 'tools/call');
    const judged = () => gateway.audit().filter(({ method, result }) => method === 'tools/call' && result);
    await expect.poll(judged).toHaveLength(calls.length);
  },
  RUNS * 60,
);
