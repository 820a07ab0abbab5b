import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { chat } from '../gate/support.ts';
import { ALLOW_ALL, begin, socketTo, wire } from '../protocol/support/wire.ts';
import { rawClient } from '../support/clients.ts';
import { prepare, spawnGateway } from '../support/gateway.ts';
import { event, mock, STREAM, said, tool } from '../upstream/support/mock.ts';

/* Default limits, in a process with the heap that Node takes in the chart's container. Without budgets, each flood ends it. */

const MB = 1_000_000;
const LARGE_STDIO = [process.execPath, fileURLToPath(new URL('large-stdio.mjs', import.meta.url))];

const COUNTING = `${ALLOW_ALL}\nstate: { n: 0 }\neffects: [{ after: slow, set: { n: state.n + 1 } }]`;

async function smallGateway(upstream: object, limits = {}, rules = COUNTING) {
  const config = { log: { level: 'info' }, limits };
  const policy = `upstreams: up\n${rules}`;
  const files = await prepare({ policy, upstreams: { up: upstream }, config });
  onTestFinished(files.remove);
  const gateway = await spawnGateway(files.configFile, { env: { NODE_OPTIONS: '--max-old-space-size=512' } });
  onTestFinished(async () => void (await gateway.stop('SIGKILL')));
  const client = async (user: string) => rawClient('2026', gateway.url, { token: await files.token(user) });
  const othersAreServed = async () =>
    expect((await (await client('quiet')).call('ping')).result).toMatchObject(said('ok'));
  return { ...gateway, client, othersAreServed };
}

async function serving(large: (seen) => unknown) {
  const handlers = { large, slow: () => undefined, ping: () => said('ok') };
  const upstream = await mock({
    'tools/list': () => ({ tools: Object.keys(handlers).map((name) => tool(name)) }),
    'tools/call': (seen) => handlers[seen.params.name](seen),
  });
  return { url: upstream.url };
}

test.each([
  ['small objects', `[${'{},'.repeat(2.7 * MB)}{}]`, 6],
  ['text beyond Latin-1', `"日${'x'.repeat(8 * MB)}"`, 30],
])('waiting calls with 8 MB of %s leave the gateway to others', async (_what, value, count) => {
  const gateway = await smallGateway(await serving(() => undefined), { busyAfter: '2s' });
  const { body, headers } = (await gateway.client('heavy')).compose('tools/call', {
    name: 'slow',
    arguments: { a: 'A' },
  });
  const bytes = Buffer.from(wire({ body: JSON.stringify(body).replace('"A"', value), headers }));
  const statuses: string[] = [];
  for (let sent = 0; sent < count; sent++) {
    const socket = await socketTo(gateway.url);
    socket.once('data', (chunk) => statuses.push(String(chunk).slice(9, 12))).resume();
    socket.write(bytes);
  }
  // One call never ends. The others wait for room or for their turn, and give up.
  await expect.poll(() => statuses.length, { timeout: 50_000 }).toBeGreaterThanOrEqual(count - 1);
  expect(statuses.join()).toMatch(/413|503/);
  await gateway.othersAreServed();
});

test.each([
  ['as JSON', () => said('x'.repeat(64 * 2 ** 20 - 100))],
  [
    'as a stream',
    ({ id, response }) =>
      void response.writeHead(200, STREAM).end(event({ id, result: said('x'.repeat(64 * 2 ** 20 - 100)) })),
  ],
])('one result of 64 MiB arrives %s', async (_how, large) => {
  const gateway = await smallGateway(await serving(large));
  const { result } = await (await gateway.client('heavy')).call('large');
  expect(result.content[0].text.length).toBe(64 * 2 ** 20 - 100);
});

test('results of many small objects, asked for at once, all arrive', async () => {
  const rows = `[${'{},'.repeat(MB)}{}]`;
  const large = ({ id, response }) =>
    void response.end(
      `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":{"content":[],"structuredContent":{"rows":${rows}}}}`,
    );
  const gateway = await smallGateway(await serving(large));
  const { body, headers } = (await gateway.client('heavy')).compose('tools/call', { name: 'large' });
  const size = async () => {
    const socket = await socketTo(gateway.url);
    socket.write(wire({ body, headers: { ...headers, connection: 'close' } }));
    return Buffer.concat(await socket.toArray()).length;
  };
  expect(Math.min(...(await Promise.all(Array.from({ length: 10 }, size))))).toBeGreaterThan(rows.length);
});

test('unread results of a process that users share are dropped past the budget', async () => {
  const gateway = await smallGateway({ command: LARGE_STDIO, isolation: 'shared' });
  const heavy = await gateway.client('heavy');
  const heads: string[] = [];
  for (let sent = 0; sent < 16; sent++) {
    const socket = await socketTo(gateway.url);
    socket.write(wire(heavy.compose('tools/call', { name: 'large' })));
    await once(socket, 'readable');
    heads.push(String(socket.read()));
  }
  expect(heads[0]).toContain('xxx');
  expect(heads.at(-1)).toContain('limits.memory.perUser');
  await gateway.othersAreServed();
});

describe('with a state that takes 6 MB in memory', () => {
  const rules = `allow: { tools: '*', resources: 'note://*' }
state: { seen: [] }
rules: [{ tools: slow, require: size(state.seen) > 0 }, { resources: 'note://*', require: size(state.seen) > 0 }]
effects: [{ after: large, set: { seen: args.ids } }]`;
  const _meta = chat('here');

  async function withLargeState() {
    const gateway = await smallGateway(await serving(() => said('ok')), { busyAfter: '2s' }, rules);
    const heavy = await gateway.client('heavy');
    expect((await heavy.call('large', { ids: Array(80_000).fill({}) }, _meta)).result).toMatchObject(said('ok'));
    return { gateway, heavy };
  }

  test('200 open calls leave the gateway to others', async () => {
    const { gateway, heavy } = await withLargeState();
    const answers = [];
    for (let sent = 0; sent < 200; sent++)
      heavy.call('slow', {}, _meta).then(
        (answer) => answers.push(answer),
        () => {},
      );
    await expect.poll(() => answers.length, { timeout: 50_000 }).toBeGreaterThan(150);
    expect(JSON.stringify(answers.at(-1))).toContain('limits.memory.perUser');
    await gateway.othersAreServed();
  });

  test('a stream that follows 256 resources leaves the gateway to others', async () => {
    const { gateway, heavy } = await withLargeState();
    const resourceSubscriptions = Array.from({ length: 256 }, (_, at) => `note://${at}`);
    const stream = begin(
      gateway.url,
      heavy.compose('subscriptions/listen', { notifications: { resourceSubscriptions }, _meta }),
    );
    await expect.poll(() => stream.status).toBe(200);
    await gateway.othersAreServed();
  });
});
