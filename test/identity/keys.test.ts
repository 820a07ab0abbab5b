import { generateKeyPairSync } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { authSchema } from '../../src/config/auth.ts';
import { createAuthenticator } from '../../src/identity/authenticator.ts';
import { inSeconds, type Key, makeKey, manualClock, recordingLog, serveJson, temporaryFolder } from './support.ts';

const RESOURCE = 'https://gifts.example.com/mcp';
const [old, next] = await Promise.all([makeKey('old'), makeKey('next')]);

function trust(auth: { issuer: string; jwks?: string }, folder = '.') {
  const { log, lines } = recordingLog();
  const authenticator = createAuthenticator(authSchema.parse(auth), { folder, log });
  const mint = (key: Key, header = {}) =>
    key.sign({ iss: auth.issuer, sub: 'ann', aud: RESOURCE, exp: inSeconds(86_400) }, header);
  const present = (token: string) => authenticator.authenticate(`Bearer ${token}`, RESOURCE);
  return { lines, mint, present, check: async (key: Key, header = {}) => present(await mint(key, header)) };
}

async function startIssuer({ path = '', metadataAt = `${path}/.well-known/openid-configuration`, metadata = {} } = {}) {
  const state = { keys: [old], up: true, keysAt: '/keys' };
  const server = await serveJson((request) => {
    if (!state.up) return { status: 503 };
    if (request.path === state.keysAt) return { body: { keys: state.keys.map(({ jwk }) => jwk) } };
    if (request.path !== metadataAt) return { status: 404, body: '<h1>Not found</h1>' };
    return { body: { issuer: server.url + path, jwks_uri: server.url + state.keysAt, ...metadata } };
  });
  return { ...server, state, skip: manualClock(), ...trust({ issuer: server.url + path }) };
}

describe('discovery', () => {
  test.each([
    ['', '/.well-known/oauth-authorization-server'],
    ['/', '/.well-known/openid-configuration'],
    ['/realms/shop', '/realms/shop/.well-known/openid-configuration'],
    ['/tenant', '/.well-known/oauth-authorization-server/tenant'],
    ['/tenant/', '/.well-known/openid-configuration/tenant'],
  ])('finds the keys of the issuer at "%s" through %s', async (path, metadataAt) => {
    const { check, received } = await startIssuer({ path, metadataAt });
    expect(received).toEqual([]);
    expect(await check(old)).toHaveProperty('user');
  });

  test('distrusts metadata that names another issuer', async () => {
    const { check, lines } = await startIssuer({ metadata: { issuer: 'https://other.example' } });
    expect(await check(old)).toMatchObject({ cause: 'unavailable' });
    expect(lines.join()).toContain('auth.issuer must equal it');
  });

  test('reads keys only over https or loopback', async () => {
    const { check, lines } = await startIssuer({ metadata: { jwks_uri: 'data:application/json,{"keys":[]}' } });
    expect(await check(old)).toMatchObject({ cause: 'unavailable' });
    expect(lines.join()).toContain('not an https:// URL');
  });

  test('follows keys that have moved', async () => {
    const { check, state, skip } = await startIssuer();
    await check(old);
    Object.assign(state, { keys: [next], keysAt: '/moved' });
    skip(5001);
    await check(next);
    skip(5001);
    expect(await check(next)).toHaveProperty('user');
  });
});

describe('keys at a URL', () => {
  test('a rotated key works within 10 s, and the withdrawn one stops, cached or not', async () => {
    const { check, mint, present, state, skip } = await startIssuer();
    const cached = await mint(old);
    await present(cached);
    state.keys = [next];
    skip(5001);
    expect(await check(next)).toHaveProperty('user');
    expect(await present(cached)).toMatchObject({ cause: 'invalid' });
  });

  test.each(['same', undefined])('a new key works under the id %s, beside the old one', async (kid) => {
    const [first, second, stranger] = await Promise.all([makeKey(kid), makeKey(kid), makeKey(kid)]);
    const { check, state, skip } = await startIssuer();
    state.keys = [first];
    await check(first);
    state.keys = [first, second];
    skip(5001);
    expect(await check(second)).toHaveProperty('user');
    expect(await check(first)).toHaveProperty('user');
    expect(await check(stranger)).toMatchObject({ cause: 'invalid' });
  });

  test('a withdrawn key stops working although no other token arrives', async () => {
    const { mint, present, state, skip } = await startIssuer();
    const token = await mint(old);
    const identity = await present(token);
    state.keys = [];
    skip(60_001);
    expect(present(token)).toBe(identity);
    await expect.poll(() => present(token)).toMatchObject({ cause: 'invalid' });
  });

  test('after a long silence the keys are read before any token is believed', async () => {
    const { mint, present, state, skip } = await startIssuer();
    const token = await mint(old);
    const identity = await present(token);
    skip(3_600_000);
    expect(await present(token)).toBe(identity);
    state.keys = [next];
    skip(3_600_000);
    expect(await present(token)).toMatchObject({ cause: 'invalid' });
  });

  test.each([true, false])('unknown key ids cause one read per 5 s (issuer up: %s)', async (up) => {
    const { check, received, state, skip } = await startIssuer();
    await check(old);
    state.up = up;
    const before = received.length;
    skip(5001);
    for (let wave = 0; wave < 4; wave++) {
      const verdicts = await Promise.all(Array.from({ length: 25 }, (_, n) => check(next, { kid: `${wave}-${n}` })));
      expect(new Set(verdicts.map(({ cause }) => cause))).toEqual(new Set([up ? 'invalid' : 'unavailable']));
      skip(1000);
    }
    expect(received.length - before).toBe(1);
  });

  test('known keys keep working while the issuer is down, which is logged once', async () => {
    const { check, stop, skip, lines } = await startIssuer();
    await check(old);
    stop();
    for (let hour = 0; hour < 3; hour++) {
      skip(3_600_000);
      expect(await check(old)).toHaveProperty('user');
      expect(await check(next)).toMatchObject({ cause: 'unavailable' });
    }
    expect(lines).toEqual([expect.stringContaining('ECONNREFUSED')]);
  });

  test('an issuer that was down at the start is tried again', async () => {
    const { check, state, skip } = await startIssuer();
    state.up = false;
    expect(await check(old)).toMatchObject({ cause: 'unavailable' });
    state.up = true;
    skip(5001);
    expect(await check(old)).toHaveProperty('user');
  });

  test.for([
    [() => ({ status: 302, headers: { location: '/elsewhere' } }), 'answered 302'],
    [() => ({ body: '<html>' }), 'expected a JSON Web Key Set'],
    [() => ({ body: { keys: [old.jwk], padding: 'x'.repeat(2 ** 20) } }), 'more than 1 MiB'],
    [() => new Promise<never>(() => {}), 'no answer within 4 s'],
  ] as const)('a bad answer is explained: %$', async ([answer, says]) => {
    const { url, received } = await serveJson(answer);
    const { check, lines } = trust({ issuer: 'https://login.example.com', jwks: `${url}/keys?v=2` });
    expect(await check(old)).toMatchObject({ cause: 'unavailable' });
    expect(lines.join()).toContain(says);
    expect(received.map(({ path }) => path)).toEqual(['/keys?v=2']);
  });
});

describe('keys in a file', () => {
  function keysFile(...first: object[]) {
    const folder = temporaryFolder();
    const file = join(folder, 'jwks.json');
    const write = (...keys: object[]) => writeFileSync(file, `\uFEFF${JSON.stringify({ keys })}\r\n`);
    if (first.length > 0) write(...first);
    return {
      file,
      write,
      skip: manualClock(),
      ...trust({ issuer: 'https://login.example.com', jwks: 'jwks.json' }, folder),
    };
  }

  test('follow its edits, and outlast its loss', async () => {
    const { file, write, skip, mint, present, check, lines } = keysFile();
    await expect.poll(() => lines).toEqual([expect.stringContaining(file)]);
    const token = await mint(old);
    expect(await present(token)).toMatchObject({ cause: 'unavailable' });
    write(old.jwk);
    skip(200);
    expect(await present(token)).toHaveProperty('user');
    write(next.jwk);
    skip(2001);
    expect(await present(token)).toMatchObject({ cause: 'invalid' });
    rmSync(file);
    skip(2001);
    expect(await check(next)).toHaveProperty('user');
  });

  test('must be strong enough', async () => {
    const weak = generateKeyPairSync('rsa', { modulusLength: 1024 }).publicKey.export({ format: 'jwk' });
    const rejection = await keysFile(weak).check(await makeKey(undefined, 'RS256'));
    expect(rejection).toMatchObject({ description: expect.stringContaining('under 2048 bits') });
  });

  test('must be public', async () => {
    const { check, lines } = keysFile({ ...old.jwk, d: 'private-part' });
    expect(await check(old)).toMatchObject({ cause: 'unavailable' });
    expect(lines.join()).toContain('holds a private key');
    expect(lines.join()).not.toContain('private-part');
  });
});
