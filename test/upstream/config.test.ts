import { expect, test } from 'vitest';
import { upstreamSchema } from '../../src/config/upstream.ts';
import { connect } from './support/harness.ts';
import { mock } from './support/mock.ts';

const url = 'http://shop:3000/mcp';

test.each([
  [url, '', 'Write an upstream as'],
  [{}, '', 'needs either "url" or "command"'],
  [{ url, command: ['x'] }, 'command', 'not both'],
  [{ url: 'shop:3000' }, 'url', 'Write an address'],
  [{ url: 'http://me:secret@shop/mcp' }, 'url', 'in "headers"'],
  [{ url, isolation: 'user' }, 'isolation', 'only to an upstream with "command"'],
  [{ url, roots: false }, 'roots', 'only to an upstream with "command"'],
  [{ command: ['x'], headers: {} }, 'headers', 'only to an upstream with "url"'],
  [{ command: 'node server.js' }, 'command', 'as a list'],
  [{ command: [] }, 'command', 'Name the program'],
  [{ url, headers: { 'Mcp-Session-Id': 'x' } }, 'headers.Mcp-Session-Id', 'sets the header'],
  [{ url, rename: { a: 'c', b: 'c' } }, 'rename.b', 'Two names'],
  [{ url, timeout: '0s' }, 'timeout', 'between 1ms and 24d'],
])('%j is refused', (config, path, message) => {
  const issues = upstreamSchema.safeParse(config).error.issues.map((issue) => [issue.path.join('.'), issue.message]);
  expect(issues).toEqual([[path, expect.stringContaining(message)]]);
});

test('a renamed tool gets no prefix', async () => {
  const { upstream } = await connect({ url: (await mock()).url, prefix: 'shop_', rename: { find: 'search' } });
  expect(['find', 'buy', 'constructor'].map(upstream.publicName)).toEqual(['search', 'shop_buy', 'shop_constructor']);
});
