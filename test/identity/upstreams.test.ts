import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createRemoteJWKSet, decodeJwt, jwtVerify } from 'jose';
import { expect, test } from 'vitest';
import { ERAS, rawClient, reasonOf } from '../support/clients.ts';
import { CLI } from '../support/gateway.ts';
import { front, provider, startShop } from './shop.ts';
import { serveJson, temporaryFolder } from './support.ts';

const tokenIn = (headers: { authorization?: string }) => headers.authorization?.replace('Bearer ', '') ?? '';
const claimsIn = ({ headers }) => decodeJwt(tokenIn(headers));
const clientOf = ({ tokenUrl, clientId, clientSecret }) => ({ tokenUrl, clientId, clientSecret });

/** Admits a token for `audience` that one of the keys at `jwks()` signed. */
const verifying = (jwks: () => string, audience: string) => (headers) =>
  Promise.resolve()
    .then(() => jwtVerify(tokenIn(headers), createRemoteJWKSet(new URL(jwks())), { audience }))
    .catch(() => false);

test("by default an upstream gets nothing of the caller's token or headers", async () => {
  const shop = await startShop();
  const gateway = await front(shop);
  const token = await gateway.token();
  for (const era of ERAS) {
    const client = await rawClient(era, gateway.url, { token });
    await client.request('tools/call', { name: 'search' }, { cookie: 'a=crumb', 'x-user': 'crumb' });
  }
  expect(shop.calls).toHaveLength(2);
  expect(JSON.stringify(shop.received)).not.toMatch(new RegExp(`crumb|authorization|${token.split('.')[2]}`));
});

test("client credentials: one token from a real provider serves every user's calls", async () => {
  const oidc = await provider({ scopes: ['stock'] });
  const shop = await startShop(verifying(() => `${oidc.issuer}/jwks`, 'urn:shop'));
  const clientCredentials = { ...clientOf(oidc), resource: 'urn:shop', scopes: 'stock' };
  const gateway = await front(shop, { upstream: { credentials: { clientCredentials } } });
  for (const user of ['ann', 'bob']) {
    await (await rawClient('2026', gateway.url, { token: await gateway.token(user) })).call('search');
  }
  expect(shop.calls.map(claimsIn)).toMatchObject(Array(2).fill({ sub: oidc.clientId, scope: 'stock' }));
  expect(oidc.requests.filter((line) => line === 'POST /token')).toHaveLength(1);
});

test('token exchange: an upstream that admits only users is listed and called as each of them', async () => {
  const oidc = await provider();
  const shop = await startShop(verifying(() => `${oidc.issuer}/jwks`, 'shop'));
  const upstream = { credentials: { tokenExchange: { ...clientOf(oidc), audience: 'shop' } } };
  const gateway = await front(shop, { upstream, config: { auth: { issuer: oidc.issuer } } });
  for (const [era, user] of [
    ['2025', 'ann'],
    ['2026', 'bob'],
  ] as const) {
    const client = await rawClient(era, gateway.url, { token: await oidc.mint(user, gateway.url) });
    expect(await client.tools()).toContain('search');
    await Promise.all([client.call('search'), client.call('add')]);
  }
  expect(shop.calls.map((call) => claimsIn(call).sub)).toEqual(['ann', 'ann', 'bob', 'bob']);
  expect(oidc.requests.filter((line) => line === 'POST /token')).toHaveLength(2);
});

test("jwt: the upstream verifies it with the gateway's published keys, and sees a refreshed token's roles", async () => {
  const shop = await startShop(verifying(() => `${gateway.origin}/.well-known/jwks.json`, 'shop'));
  const gateway = await front(shop, { upstream: { credentials: { jwt: { audience: 'shop' } } } });
  for (const roles of [['admin'], []]) {
    await (await rawClient('2026', gateway.url, { token: await gateway.token('ann', { roles }) })).call('search');
  }
  expect(shop.calls.map(claimsIn)).toMatchObject([
    { iss: gateway.origin, sub: 'ann', roles: ['admin'] },
    { sub: 'ann', roles: [] },
  ]);
});

test('headers: a claim cannot add a header, and a user who lacks it is refused alone', async () => {
  const shop = await startShop();
  const gateway = await front(shop, { upstream: { credentials: { headers: { 'X-Tenant': 'user.claims.tenant' } } } });
  const search = async (subject: string, tenant?: string) =>
    (await rawClient('2026', gateway.url, { token: await gateway.token(subject, { claims: { tenant } }) })).call(
      'search',
    );
  await search('ann', 'a\r\nX-Admin: yes');
  expect(reasonOf(await search('bob'))).toBe('unavailable');
  await search('cy', 'acme');
  expect(shop.calls.map(({ headers }) => [headers['x-tenant'], headers['x-admin']])).toEqual([
    [`=?base64?${btoa('a\r\nX-Admin: yes')}?=`, undefined],
    ['acme', undefined],
  ]);
});

test("forward: the upstream gets the caller's current token", async () => {
  const shop = await startShop(({ authorization }) => authorization);
  const gateway = await front(shop, { upstream: { credentials: 'forward' } });
  const tokens = [await gateway.token('ann'), await gateway.token('ann', { roles: ['new'] })];
  const client = await rawClient('2025', gateway.url, { token: tokens[0] });
  for (const token of tokens)
    await client.request('tools/call', { name: 'search' }, { authorization: `Bearer ${token}` });
  expect(shop.calls.map(({ headers }) => tokenIn(headers))).toEqual(tokens);
});

test('an upstream that lists only for a user is pinned with a token in TOOLGATE_TOKEN', async () => {
  const gateway = await front(await startShop(({ authorization }) => authorization), {
    upstream: { credentials: 'forward' },
  });
  const lock = (token: string) =>
    promisify(execFile)(process.execPath, [CLI, 'lock', '-c', gateway.configFile], { env: { TOOLGATE_TOKEN: token } });
  await Promise.all([
    expect(lock('')).rejects.toThrow('TOOLGATE_TOKEN'),
    expect(lock(await gateway.token('ann', { lifetimeMs: -60_000 }))).rejects.toThrow('expired'),
    expect(lock(await gateway.token('ann'))).resolves.toHaveProperty(
      'stdout',
      expect.stringContaining('Pinned 5 tools'),
    ),
  ]);
});

test("an upstream's 401 gets one new token, and is never passed off as the caller's", async () => {
  let oldestGood = 1;
  const shop = await startShop((headers) => Number(tokenIn(headers)) >= oldestGood);
  const issuer = await serveJson(() => ({ body: { access_token: `${issuer.received.length}`, expires_in: 3600 } }));
  const clientCredentials = { tokenUrl: issuer.url, clientId: 'a', clientSecret: 'b' };
  const gateway = await front(shop, { upstream: { credentials: { clientCredentials } } });
  const client = await rawClient('2026', gateway.url, { token: await gateway.token() });
  await client.call('search');
  oldestGood = issuer.received.length + 1;
  await client.call('add');
  expect(shop.called()).toEqual(['search', 'add']);

  oldestGood = Number.POSITIVE_INFINITY;
  for (let attempt = 0; attempt < 3; attempt++) {
    const { status, headers, answer, text } = await client.request('tools/call', { name: 'checkout' });
    expect([status, headers.get('www-authenticate'), reasonOf(answer)]).toEqual([200, null, 'unavailable']);
    expect(text).not.toMatch(/upstream\.example|www_authenticate/);
  }
});

test('a secret in a file is read again when it changes, and the conversation keeps its upstream session', async () => {
  const file = join(temporaryFolder(), 'token');
  writeFileSync(file, 'first\n');
  const shop = await startShop();
  const gateway = await front(shop, { upstream: { headers: { Authorization: `Bearer \${file:${file}}` } } });
  const client = await rawClient('2026', gateway.url, { token: await gateway.token() });
  const sent = () => client.call('search').then(() => tokenIn(shop.calls.at(-1).headers));
  expect(await sent()).toBe('first');
  writeFileSync(file, 'second\n');
  await expect.poll(sent).toBe('second');
  expect(new Set(shop.calls.map(({ headers }) => headers['mcp-session-id'])).size).toBe(1);
});
