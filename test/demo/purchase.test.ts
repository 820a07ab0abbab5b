import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { connect, ERAS, rawClient, reasonOf } from '../support/clients.ts';
import { startGiftGenius, stepOf } from './giftgenius.ts';

let demo: Awaited<ReturnType<typeof startGiftGenius>>;
beforeAll(async () => {
  demo = await startGiftGenius();
});
beforeEach(() => void demo.reachedShop.splice(0));
afterAll(() => demo.close());

describe.each(ERAS)('an official client of %s', (era) => {
  async function shopper() {
    const client = await connect(era, demo.url, { token: await demo.newUser() });
    onTestFinished(() => client.close());
    // From then on the client checks each result against its output schema.
    await client.listTools();
    return (name, args = {}) => client.callTool({ name, arguments: args });
  }

  test('gets one of 50 racing checkouts through', async () => {
    const call = await shopper();
    await call('finish_interview');
    await call('add_to_cart', { id: 'mug' });
    await call('begin_checkout');

    const results = await Promise.all(Array.from({ length: 50 }, () => call('checkout')));
    expect(results.filter((result) => !result.isError)).toHaveLength(1);
    expect(results.filter((result) => reasonOf(result) === 'step')).toHaveLength(49);
    expect(demo.reachedShop.filter((name) => name === 'checkout')).toHaveLength(1);
  });

  test('does not fill the cart with a call that ends in isError', async () => {
    const call = await shopper();
    await call('finish_interview');
    await call('begin_checkout');

    const failed = await call('add_to_cart', { id: 'yacht' });
    expect(failed).toMatchObject({ isError: true });
    expect(failed.content[0].text).toBe('There is no product with the id "yacht".');
    expect(reasonOf(await call('checkout'))).toBe('condition');
    expect(demo.reachedShop).toEqual(['finish_interview', 'add_to_cart']);
  });

  test("stays in its step when the shop's checkout ends in isError", async () => {
    const call = await shopper();
    await call('finish_interview');
    await call('add_to_cart', { id: 'mug' });
    await call('begin_checkout');
    await demo.emptyCartBehindTheGateway();

    const failed = await call('checkout');
    expect(failed).toMatchObject({ isError: true });
    expect(failed.content[0].text).toBe('There is nothing to pay for.');
    expect(stepOf(failed)).toBe('checkout');
    expect(stepOf(await call('search_products'))).toBe('checkout');
  });
});

describe.each(ERAS)('a replay of ChatGPT in the %s era', (era) => {
  /** ChatGPT connects anew for every request, and names the chat only when it calls a tool. */
  async function once(token, use) {
    const client = await connect(era, demo.url, { token, name: 'openai-mcp' });
    try {
      return await use(client);
    } finally {
      await client.transport.terminateSession();
      await client.close();
    }
  }
  const chat =
    (token, id) =>
    (name, args = {}) =>
      once(token, (client) => client.callTool({ name, arguments: args, _meta: { 'openai/session': id } }));

  test('buys a gift with the list that it took at the start', async () => {
    const token = await demo.newUser();
    const list = () => once(token, (client) => client.listTools());
    const [snapshot, call] = [await list(), chat(token, 'chat-1')];

    const early = await call('checkout');
    expect(early.content[0].text).toContain('Checkout not available yet.');
    expect(early.structuredContent.instructions.current_step).toBe('interview');
    await call('save_preference', { key: 'interests', value: 'coffee' });
    expect((await call('finish_interview')).structuredContent.preferences).toEqual({ interests: 'coffee' });

    const found = await call('search_products', { query: 'coffee' });
    expect(found.content.at(-1).text).toMatch(/^Current step: browsing\..*add_to_cart/s);
    expect(found.structuredContent.instructions.enabled_mcp_tools).not.toContain('checkout');
    await call('add_to_cart', { id: found.structuredContent.products[0].id });
    expect(stepOf(await call('begin_checkout'))).toBe('checkout');
    expect(await list()).toEqual(snapshot);

    const paid = await call('checkout');
    expect(paid.structuredContent.order).toMatchObject({ items: [{ id: 'mug' }], total: 18 });
    expect(stepOf(paid)).toBe('interview');
    const forwarded = ['save_preference', 'finish_interview', 'search_products', 'add_to_cart', 'checkout'];
    expect(demo.reachedShop).toEqual(forwarded);
    expect(snapshot.tools.map(({ name }) => name)).toEqual(expect.arrayContaining([...forwarded, 'begin_checkout']));
  });

  test("keeps apart the carts of one user's chats, and of users whose chats have the same id", async () => {
    const [first, second] = [await demo.newUser(), await demo.newUser()];
    const chats = { mug: chat(first, 'a'), atlas: chat(first, 'b'), herbs: chat(second, 'a') };

    await Promise.all(
      Object.entries(chats).map(async ([id, call]) => {
        await call('finish_interview');
        await call('add_to_cart', { id });
        await call('begin_checkout');
      }),
    );
    for (const [id, call] of Object.entries(chats)) {
      expect((await call('checkout')).structuredContent.order.items).toMatchObject([{ id }]);
    }
  });

  test("gets the widget's metadata and template before any step grants its tool", async () => {
    const client = await rawClient(era, demo.url, { token: await demo.newUser(), name: 'openai-mcp' });
    const { tools } = (await client.request('tools/list')).answer.result;
    const { _meta } = tools.find(({ name }) => name === 'search_products');
    expect(_meta.ui.resourceUri).toBe(_meta['openai/outputTemplate']);

    const { contents } = (await client.request('resources/read', { uri: _meta.ui.resourceUri })).answer.result;
    expect(contents).toMatchObject([
      { mimeType: 'text/html;profile=mcp-app', text: expect.stringContaining('ui/initialize') },
    ]);
  });
});
