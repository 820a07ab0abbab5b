import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { expect, onTestFinished, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { event, mock, STREAM, said, tool } from '../upstream/support/mock.ts';

test.each([
  ['session', 'sessions', {}, ({ session }) => session, [true, false, false]],
  [
    'user',
    'stateless',
    { credentials: { headers: { 'X-User': 'user.id' } } },
    ({ headers }) => headers['x-user'],
    [true, true, false],
  ],
])("a change to one %s's catalog is told to nobody else", async (_whose, era, settings, ownerOf, told) => {
  let grown = 'nobody';
  const site = await mock(
    {
      'tools/list': (seen) => ({ tools: [tool('work'), ...(ownerOf(seen) === grown ? [tool('more')] : [])] }),
      'tools/call'(seen) {
        grown = ownerOf(seen);
        const changed = event({ method: 'notifications/tools/list_changed' });
        seen.response.writeHead(200, STREAM).end(changed + event({ id: seen.id, result: said('') }));
      },
    },
    { era },
  );
  const policy = 'upstreams: shop\nallow: { tools: "*" }';
  const gateway = await startGateway({ policy, upstreams: { shop: { url: site.url, ...settings } } });
  onTestFinished(gateway.close);

  const heard = [false, false, false];
  const clients = [];
  for (const [index, user] of ['ann', 'ann', 'bob'].entries()) {
    const client = new Client({ name: 'test', version: '1' });
    client.setNotificationHandler(ToolListChangedNotificationSchema, () => {
      heard[index] = true;
    });
    let listening = false;
    const transport = new StreamableHTTPClientTransport(new URL(gateway.url), {
      requestInit: { headers: { authorization: `Bearer ${await gateway.token(user)}` } },
      fetch: (url, init) => fetch(url, init).finally(() => (listening ||= init.method === 'GET')),
    });
    await client.connect(transport);
    onTestFinished(() => client.close());
    await client.listTools();
    await expect.poll(() => listening).toBe(true);
    clients.push(client);
  }

  await clients[0].callTool({ name: 'work' });
  await expect.poll(() => heard[0]).toBe(true);
  const lists = await Promise.all(clients.map((client) => client.listTools()));
  expect(lists.map(({ tools }) => tools.length === 2)).toEqual(told);
  await expect.poll(() => heard).toEqual(told);
});
