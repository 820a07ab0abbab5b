import { fileURLToPath } from 'node:url';
import { getToolUiResourceUri } from '@modelcontextprotocol/ext-apps/app-bridge';
import { build } from 'vite';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { type Demo, startDemo } from '../../src/demo/start.ts';
import { launchBrowser } from '../support/browser.ts';
import { connectModern } from '../support/clients.ts';
import { describeWith } from '../support/programs.ts';

async function bundleHost() {
  const lib = { entry: fileURLToPath(new URL('widget-host.js', import.meta.url)), formats: ['iife'], name: 'host' };
  const [{ output }] = await build({ configFile: false, logLevel: 'error', build: { lib, write: false } });
  return output[0].code;
}

describeWith(['chromium'], "the shop's widget, in a host on the official bridge", () => {
  let demo: Demo;
  let browser: Awaited<ReturnType<typeof launchBrowser>>;
  let host: string;
  beforeAll(async () => {
    [demo, browser, host] = await Promise.all([startDemo(), launchBrowser(), bundleHost()]);
  });
  afterAll(() => Promise.all([demo.close(), browser.close()]));

  /** In a new chat, the model makes the calls in `first` and then searches. The host shows that result. */
  async function show(query = '', first = ['finish_interview']) {
    const client = await connectModern(demo.endpoint, { token: demo.tokens.user });
    const page = await browser.newPage({ viewport: { width: 560, height: 520 } });
    onTestFinished(() => Promise.all([client.close(), page.close()]));
    const _meta = { 'toolgate/conversation': crypto.randomUUID() };
    const call = (name, args = {}) => client.callTool({ name, arguments: args, _meta });

    const tool = (await client.listTools()).tools.find(({ name }) => name === 'search_products');
    const { contents } = await client.readResource({ uri: getToolUiResourceUri(tool) });
    for (const name of first) await call(name);
    const result = await call(tool.name, { query });

    await page.exposeFunction('callGateway', (params) => call(params.name, params.arguments));
    await page.addScriptTag({ content: host });
    const shown = { html: contents[0].text, args: { query }, result, theme: 'light' };
    await page.evaluate((widget) => showWidget(widget), shown);

    const widget = page.frameLocator('iframe');
    const button = (name) => widget.getByRole('button', { name, exact: true });
    return {
      page,
      widget,
      call,
      button,
      textOf: (selector) => expect.poll(() => widget.locator(selector).innerText()),
    };
  }

  test('buys a gift, with a screen for each step', async () => {
    const { button, textOf } = await show('coffee');
    await textOf('h1').toBe('Gifts for “coffee”');
    await button('Add').first().click();
    await textOf('footer').toContain('1 in the cart');

    await button('Go to checkout').click();
    await textOf('h1').toBe('Your cart');
    await textOf('footer').toContain('Total $18');

    await button('Pay').click();
    await textOf('main').toMatch(/Thank you\s+Order \w+ is placed, for \$18/);
  });

  test('offers to pay only once the policy would allow it', async () => {
    const { button, textOf } = await show();
    await button('Go to checkout').click();
    await textOf('h1').toBe('Add a gift first');
    expect(await button('Pay').isDisabled()).toBe(true);

    await button('Add').first().click();
    await textOf('h1').toBe('Your cart');
    expect(await button('Pay').isDisabled()).toBe(false);
  });

  test('catches up when the model has moved on and a button is refused', async () => {
    const { call, button, textOf } = await show();
    await textOf('h1').toBe('Gifts');
    await call('add_to_cart', { id: 'atlas' });
    await call('begin_checkout');
    await call('checkout');

    await button('Add').first().click();
    await textOf('h1').toBe('Who is the gift for?');
    await textOf('[role=alert]').toContain('not available in the step');
  });

  test('shows the cart as it is at checkout, though the model filled it', async () => {
    const { call, button, textOf } = await show();
    await textOf('footer').toContain('0 in the cart');
    await call('add_to_cart', { id: 'atlas' });

    await button('Go to checkout').click();
    await textOf('footer').toContain('Total $38');
  });

  test('keeps markup as text', async () => {
    const markup = '<img src=x onerror="document.body.remove()"><b>mug</b></script>';
    const { widget, textOf } = await show(markup);
    await textOf('h1').toBe(`Gifts for “${markup}”`);
    expect(await widget.locator('img, b').count()).toBe(0);
  });

  test("follows the host's theme, reports its height and answers a teardown", async () => {
    const { page, widget, textOf } = await show();
    await textOf('h1').toBe('Gifts');
    const body = (read) => widget.locator('body').evaluate(read);
    const background = () => body((node) => getComputedStyle(node).backgroundColor);
    expect(await background()).toBe('rgb(255, 255, 255)');
    await page.evaluate(() => bridge.setHostContext({ theme: 'dark' }));
    await expect.poll(background).toBe('rgb(28, 29, 33)');

    const height = await body((node) => node.offsetHeight);
    await expect.poll(() => page.locator('iframe').getAttribute('height')).toBe(String(height));
    expect(await page.evaluate(() => bridge.teardownResource({}))).toEqual({});
  });
});
