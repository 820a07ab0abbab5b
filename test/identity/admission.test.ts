import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { request } from 'undici';
import { describe, expect, test } from 'vitest';
import { ERAS, post, rawClient, reasonOf } from '../support/clients.ts';
import { front, provider, startShop } from './shop.ts';
import { BAD_TOKENS, inSeconds, makeKey, tampered, temporaryFolder } from './support.ts';

const ISSUER = 'https://login.example.com';
const METADATA = '/.well-known/oauth-protected-resource';
const PING = { jsonrpc: '2.0', id: 1, method: 'ping' };
const as = (token: string) => ({ authorization: `Bearer ${token}` });

describe.each(ERAS)('in the era of %s', (era) => {
  test('each kind of bad token gets 401, also after a good one was cached and where anonymous callers may come', async () => {
    const [key, shop, jwks] = [await makeKey('one', 'RS256'), await startShop(), join(temporaryFolder(), 'jwks.json')];
    writeFileSync(jwks, JSON.stringify({ keys: [key.jwk] }));
    const policy = '{ upstreams: [shop], anonymous: true, allow: { tools: "*" } }';
    const gateway = await front(shop, { policy, config: { auth: { issuer: ISSUER, jwks } } });
    const good = { iss: ISSUER, sub: 'ann', aud: gateway.url, exp: inSeconds(600) };
    const token = await key.sign(good);
    const client = await rawClient(era, gateway.url, { token });
    await client.call('search');

    const bad = [
      tampered(token, { sub: 'bob' }),
      ...(await Promise.all(BAD_TOKENS.map(([, make]) => make(good, key)))),
    ];
    for (const [index, other] of bad.entries()) {
      const { status, headers } = await client.request('tools/call', { name: 'checkout' }, as(other));
      expect([index, status]).toEqual([index, 401]);
      expect(headers.get('www-authenticate')).toContain(`"${gateway.origin}${METADATA}/mcp", error="invalid_token"`);
    }
    await client.call('search');
    expect(shop.called()).toEqual(['search', 'search']);
  });

  test('a refreshed token keeps the state, and its roles apply at once', async () => {
    const policy = `
upstreams: [shop]
steps: { browsing: { tools: add }, paying: { tools: [checkout, reindex] } }
rules: [{ tools: reindex, roles: admin }]
effects: [{ after: add, step: paying }]`;
    const gateway = await front(await startShop(), { policy });
    const client = await rawClient(era, gateway.url, { token: await gateway.token('ann') });
    await client.call('add');
    expect(await client.call('reindex')).toHaveProperty('error.code', -32602);

    Object.assign(client.headers, as(await gateway.token('ann', { roles: ['admin'] })));
    expect(await client.tools()).toContain('reindex');
    expect(await client.call('reindex')).toHaveProperty(['result', '_meta', 'toolgate/state', 'step'], 'paying');

    Object.assign(client.headers, as(await gateway.token('ann', { roles: ['former'] })));
    expect(await client.tools()).not.toContain('reindex');
    expect(await client.call('reindex')).toHaveProperty('error.code', -32602);
  });

  test('a stream ends when its token expires, and not sooner', async () => {
    const gateway = await front(await startShop());
    const client = await rawClient(era, gateway.url, { token: await gateway.token('ann') });
    async function listen(exp: number) {
      const { body, headers } = client.compose('subscriptions/listen', { notifications: { toolsListChanged: true } });
      const response = await fetch(gateway.url, {
        ...(era === '2026' && { method: 'POST', body: JSON.stringify(body) }),
        headers: {
          ...headers,
          ...as(await gateway.token('ann', { claims: { exp } })),
          'content-type': 'application/json',
          accept: 'application/json, text/event-stream',
        },
      });
      expect(response.headers.get('content-type')).toBe('text/event-stream');
      return response;
    }
    const exp = inSeconds(3);
    await (await listen(exp)).text();
    expect(Date.now()).toBeGreaterThan(exp * 1000 - 50);

    const tenYears = await listen(inSeconds(3650 * 86_400));
    await gateway.setPolicy('{ upstreams: [shop], allow: { tools: search } }');
    let heard = '';
    for await (const text of tenYears.body.pipeThrough(new TextDecoderStream())) {
      heard += text;
      if (heard.includes('tools/list_changed')) break;
    }
    expect(heard).toContain('tools/list_changed');
  });
});

test('the same subject at another issuer is another user', async () => {
  const [first, second] = await Promise.all([provider(), provider()]);
  const policy =
    '{ upstreams: [shop], steps: { a: { tools: add }, b: { tools: checkout } }, effects: [{ after: add, step: b }] }';
  const auth = [{ issuer: first.issuer }, { issuer: second.issuer }];
  const gateway = await front(await startShop(), { policy, config: { auth } });
  const [token, namesake] = await Promise.all([first, second].map(({ mint }) => mint('ann', gateway.url)));
  const chat = { 'toolgate/conversation': 'chat' };
  const ann = await rawClient('2025', gateway.url, { token });
  await ann.call('add', {}, chat);

  expect((await ann.request('tools/list', {}, as(namesake))).status).toBe(404);
  const other = await rawClient('2026', gateway.url, { token: namesake });
  expect(reasonOf(await other.call('checkout', {}, chat))).toBe('step');
  expect(reasonOf(await ann.call('checkout', {}, chat))).toBeUndefined();
});

test('a rotated key works within 10 s; known keys outlast the issuer and a reload', async () => {
  const oidc = await provider();
  const gateway = await front(await startShop(), { config: { auth: { issuer: oidc.issuer } } });
  const client = await rawClient('2026', gateway.url);
  const status = async (token: string) => (await client.request('tools/list', {}, as(token))).status;
  const before = await oidc.mint('ann', gateway.url);
  expect(await status(before)).toBe(200);

  await oidc.rotate();
  const after = await oidc.mint('ann', gateway.url);
  await expect.poll(() => status(after), { timeout: 10_000 }).toBe(200);
  expect(await status(before)).toBe(401);
  expect(oidc.requests.filter((line) => line === 'GET /jwks')).toHaveLength(2);

  await oidc.stop();
  await gateway.setPolicy('{ upstreams: [shop], allow: { tools: search } }');
  expect(await status(await oidc.mint('bob', gateway.url))).toBe(200);
});

test('while the keys have never been read, the gateway runs and a token gets 503 rather than a new sign-in', async () => {
  const oidc = await provider();
  await oidc.stop();
  const gateway = await front(await startShop(), { config: { auth: { issuer: oidc.issuer } } });
  const { status, headers } = await post(gateway.url, PING, as(await oidc.mint('ann', gateway.url)));
  expect([status, headers.get('www-authenticate')]).toEqual([503, null]);
  expect((await fetch(`${gateway.adminUrl}/readyz`)).status).toBe(200);
});

describe('discovery', () => {
  test.each(['https://gifts.example.com', 'https://example.com/gifts'])('behind %s', async (publicUrl) => {
    const config = { publicUrl, auth: { issuer: ISSUER }, openaiAppsChallenge: 'proof-123' };
    const { url, origin } = await front(await startShop(), { config });
    const endpoint = new URL(`${publicUrl}/mcp`);
    for (const method of ['POST', 'GET', 'DELETE']) {
      const { status, headers } = await fetch(`${url}?access_token=x`, { method });
      expect([status, headers.get('www-authenticate')]).toEqual([
        401,
        `Bearer resource_metadata="${publicUrl}${METADATA}/mcp"`,
      ]);
    }
    for (const path of [METADATA, `${METADATA}/mcp`, METADATA + endpoint.pathname]) {
      const response = await fetch(origin + path, { headers: { origin: 'https://inspector.example' } });
      expect(response.headers.get('access-control-allow-origin')).toBe('*');
      expect(await response.json()).toMatchObject({ resource: endpoint.href, authorization_servers: [ISSUER] });
    }
    expect((await fetch(`${origin}${METADATA}/absent`)).status).toBe(404);
    expect(await (await fetch(`${origin}/.well-known/openai-apps-challenge`)).text()).toBe('proof-123');
  });

  test('offers nothing under auth: none, where the user is local', async () => {
    const gateway = await front(await startShop(), { config: { auth: 'none' } });
    for (const path of [METADATA, '/.well-known/openai-apps-challenge']) {
      expect((await fetch(gateway.origin + path)).status).toBe(404);
    }
    await (await rawClient('2026', gateway.url)).call('search');
    await expect.poll(gateway.audit).toContainEqual(expect.objectContaining({ user: 'local', tool: 'search' }));
  });
});

describe('Host and Origin', () => {
  const config = {
    publicUrl: 'https://gifts.example.com',
    allowedHosts: ['gateway.internal'],
    allowedOrigins: ['https://app.example.com'],
  };

  test('must be its own, or configured', async () => {
    const { url } = await front(await startShop(), { config });
    async function admitted(headers: Record<string, string>) {
      const { statusCode, body } = await request(url, { method: 'POST', headers });
      await body.dump();
      return { 401: true, 403: false }[statusCode];
    }
    for (const host of ['gifts.example.com', 'GATEWAY.internal:8080', 'localhost:1']) {
      expect(await admitted({ host }), host).toBe(true);
    }
    for (const host of ['rebound.example', 'gifts.example.com.rebound.example', 'localhost.rebound.example']) {
      expect(await admitted({ host, origin: `http://${host}` }), host).toBe(false);
    }
    for (const origin of ['https://gifts.example.com', 'https://app.example.com']) {
      expect(await admitted({ origin }), origin).toBe(true);
    }
    for (const origin of ['null', 'http://app.example.com', 'https://app.example.com:8443', 'http://localhost:1']) {
      expect(await admitted({ origin }), origin).toBe(false);
    }
  });

  test('a configured origin gets CORS, and can read a challenge', async () => {
    const { url } = await front(await startShop(), { config });
    const preflight = (origin: string) =>
      fetch(url, {
        method: 'OPTIONS',
        headers: { origin, 'access-control-request-method': 'POST', 'access-control-request-headers': 'authorization' },
      });
    expect(Object.fromEntries((await preflight('https://app.example.com')).headers)).toMatchObject({
      'access-control-allow-origin': 'https://app.example.com',
      'access-control-allow-headers': 'authorization',
    });
    expect((await preflight('https://other.example')).headers.has('access-control-allow-origin')).toBe(false);
    const { headers } = await post(url, PING, { origin: 'https://app.example.com' });
    expect(headers.get('access-control-expose-headers')).toContain('WWW-Authenticate');
  });
});
