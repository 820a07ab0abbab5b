import { describe, expect, test } from 'vitest';
import { ERAS, rawClient, reasonOf } from '../support/clients.ts';
import { front, startShop } from './shop.ts';

const POLICY = `
upstreams: [shop]
anonymous: true
state: { items: 0 }
userState: { notes: 0 }
allow: { tools: "*" }
rules:
  - { tools: checkout, scopes: orders.write, require: state.items > 0 }
  - { tools: reindex, roles: admin }
  - { id: searches, tools: search, limit: { calls: 2, per: 1h } }
effects:
  - { after: add, set: { items: state.items + 1 } }
  - { after: remember, set: { userState.notes: userState.notes + 1 } }
`;

async function setUp(policy = POLICY) {
  const shop = await startShop();
  const gateway = await front(shop, { policy });
  const buyer = (subject: string) => gateway.token(subject, { scopes: ['orders.write'] });
  return { shop, gateway, buyer };
}

describe.each(ERAS)('ChatGPT in the era of %s', (era) => {
  const chatGpt = (url: string, token?: string) => rawClient(era, url, { name: 'openai-mcp', token });
  /** It connects anew for every call. */
  const call = async (url: string, name: string, chat?: string, token?: string) =>
    (await chatGpt(url, token)).request('tools/call', { name, _meta: { 'openai/session': chat } });
  const challengeOf = ({ status, answer }) =>
    status === 200 ? answer.result._meta?.['mcp/www_authenticate']?.[0] : status;

  test('is told which tools need sign-in', async () => {
    const { gateway } = await setUp();
    const { tools } = (await (await chatGpt(gateway.url)).request('tools/list')).answer.result;
    const [open, signIn] = [{ type: 'noauth' }, { type: 'oauth2', scopes: [] }];
    expect(Object.fromEntries(tools.map((tool) => [tool.name, tool.securitySchemes]))).toEqual({
      search: [open, signIn],
      add: [open, signIn],
      checkout: [{ type: 'oauth2', scopes: ['orders.write'] }],
      reindex: [signIn],
      remember: [signIn],
    });
    for (const tool of tools) expect(tool._meta.securitySchemes).toEqual(tool.securitySchemes);
  });

  test('is asked to sign in, and to step up, in the result', async () => {
    const { gateway, shop } = await setUp();
    for (const tool of ['checkout', 'reindex', 'remember']) {
      const reply = await call(gateway.url, tool, 'chat');
      expect(challengeOf(reply)).toMatch(/^Bearer resource_metadata=".+", .*error="\w+", error_description=".+"$/);
      expect(reply.answer.result.isError).toBe(true);
    }
    const reply = await call(gateway.url, 'checkout', 'chat', await gateway.token('ann', { scopes: ['held'] }));
    expect(challengeOf(reply)).toContain('scope="held orders.write", error="insufficient_scope"');
    expect(reasonOf(reply.answer)).toBe('scope');
    expect(shop.calls).toEqual([]);
  });

  test('gets 401 for an expired token, on which a client refreshes it', async () => {
    const { gateway, shop } = await setUp(POLICY.replace('anonymous: true', ''));
    const client = await chatGpt(gateway.url, await gateway.token('ann'));
    const authorization = `Bearer ${await gateway.token('ann', { lifetimeMs: -60_000 })}`;
    expect(challengeOf(await client.request('tools/call', { name: 'search' }, { authorization }))).toBe(401);
    expect(shop.calls).toEqual([]);
  });

  test('with no conversation id must sign in before it touches state', async () => {
    const { gateway, shop } = await setUp();
    expect(challengeOf(await call(gateway.url, 'add'))).toContain('resource_metadata');
    await call(gateway.url, 'search');
    expect(shop.called()).toEqual(['search']);
  });

  test('has its conversation adopted at sign-in, by one user only', async () => {
    const { gateway, shop, buyer } = await setUp();
    await call(gateway.url, 'add', 'chat');
    const checkout = async (subject: string, chat = 'chat') =>
      reasonOf((await call(gateway.url, 'checkout', chat, await buyer(subject))).answer) ?? 'bought';
    expect(await checkout('ann', 'another chat')).toBe('condition');
    const outcomes = await Promise.all(['ann', 'bob', 'cy', 'di'].map((subject) => checkout(subject)));
    expect(outcomes.sort()).toEqual(['bought', 'condition', 'condition', 'condition']);

    await call(gateway.url, 'add', 'chat');
    expect(await checkout('eve')).toBe('condition');
    const [before, adopter, after] = shop.calls.map(({ headers }) => headers['mcp-session-id']);
    expect(adopter).toBe(before);
    expect(after).not.toBe(before);
  });

  test('shares one pool of limits with other anonymous callers, but no upstream session', async () => {
    const { gateway, shop, buyer } = await setUp();
    const search = async (chat: string, token?: string) =>
      reasonOf((await call(gateway.url, 'search', chat, token)).answer);
    expect([await search('a'), await search('b'), await search('c')]).toEqual([undefined, undefined, 'limit']);
    expect(await search('c', await buyer('ann'))).toBeUndefined();
    expect(new Set(shop.calls.map(({ headers }) => headers['mcp-session-id'])).size).toBe(3);
  });
});

test('a session that was signed in to is closed to anonymous callers and other users', async () => {
  const { gateway, buyer } = await setUp();
  const client = await rawClient('2025', gateway.url);
  await client.call('add');
  const status = async (token?: string) =>
    (await client.request('tools/call', { name: 'checkout' }, token ? { authorization: `Bearer ${token}` } : {}))
      .status;
  expect([await status(), await status(await buyer('ann'))]).toEqual([401, 200]);
  expect([await status(), await status(await buyer('bob'))]).toEqual([404, 404]);
});

test('a user who has signed in and lacks the role is not asked again, and sees no such tool', async () => {
  const { gateway, buyer } = await setUp();
  const client = await rawClient('2026', gateway.url, { token: await buyer('ann') });
  const { status, answer } = await client.request('tools/call', { name: 'reindex' });
  expect([status, answer.error]).toEqual([200, { code: -32602, message: 'Unknown tool: reindex' }]);
});
