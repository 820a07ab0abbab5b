import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startHome, startShop } from '../../src/demo/servers/index.ts';

async function started(start) {
  const server = await start();
  onTestFinished(server.close);
  return server;
}

async function connect({ url }) {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: 'auto' } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  onTestFinished(() => client.close());
  return { client, call: (name, args = {}) => client.callTool({ name, arguments: args }) };
}

test('the shop is of the 2025 era and the home of the 2026 era', async () => {
  const [shop, home] = [await connect(await started(startShop)), await connect(await started(startHome))];
  expect(shop.client.getNegotiatedProtocolVersion()).toBe('2025-11-25');
  expect(home.client.getNegotiatedProtocolVersion()).toBe('2026-07-28');
});

test('each session of the shop has its own cart, which checkout empties', async () => {
  const shop = await started(startShop);
  const [first, second] = [await connect(shop), await connect(shop)];
  await first.call('add_to_cart', { id: 'mug' });
  await first.call('add_to_cart', { id: 'atlas' });

  expect(await first.call('add_to_cart', { id: 'yacht' })).toMatchObject({ isError: true });
  expect(await second.call('checkout')).toMatchObject({ isError: true });
  expect((await first.call('checkout')).structuredContent).toMatchObject({ order: { total: 56 }, cart: [] });
  expect(await first.call('checkout')).toMatchObject({ isError: true });
});

test('the door is shared, and closes when asked or after a minute', async () => {
  const home = await started(startHome);
  const [first, second] = [await connect(home), await connect(home)];
  const isClosed = async () => (await second.call('door_status')).structuredContent.closed;

  await first.call('open_door');
  expect(await isClosed()).toBe(false);
  await first.call('close_door');
  expect(await isClosed()).toBe(true);

  await first.call('open_door');
  vi.setSystemTime(Date.now() + 60_000);
  onTestFinished(() => vi.useRealTimers());
  expect(await isClosed()).toBe(true);
});
