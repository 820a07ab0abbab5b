import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { authSchema } from '../../src/config/auth.ts';
import { createAuthenticator } from '../../src/identity/authenticator.ts';
import { openDevKey } from '../../src/identity/dev-token.ts';
import { ExactNumber } from '../../src/mcp/json.ts';
import { BAD_TOKENS, inSeconds, makeKey, manualClock, recordingLog, tampered, temporaryFolder } from './support.ts';

const RESOURCE = 'https://gifts.example.com/mcp';
const ISSUER = 'https://login.example.com';
const key = await makeKey('one');
const good = { iss: ISSUER, sub: 'ann', aud: RESOURCE, exp: inSeconds(3600) };

function trust(settings: object | object[] = {}, keys = [key]) {
  const folder = temporaryFolder();
  const auth = [settings].flat().map((one, index) => {
    writeFileSync(join(folder, `${index}.json`), JSON.stringify({ keys: [keys[index].jwk] }));
    return { issuer: ISSUER, jwks: `${index}.json`, ...one };
  });
  const authenticator = createAuthenticator(authSchema.parse(auth), { folder, log: recordingLog().log });
  const present = (token: string, resource = RESOURCE) => authenticator.authenticate(`Bearer ${token}`, resource);
  return { authenticator, present, check: async (claims: object) => present(await key.sign({ ...good, ...claims })) };
}

describe('a token', () => {
  test.each(['RS256', 'PS384', 'ES512', 'EdDSA'])('signed with %s names its user', async (alg) => {
    const signer = await makeKey('k', alg);
    const claims = { ...good, roles: ['admin'], scope: 'read write' };
    const token = await signer.sign(claims);
    expect(await trust({}, [signer]).present(token)).toMatchObject({
      user: { id: 'ann', roles: ['admin'], scopes: ['read', 'write'], claims },
      issuer: ISSUER,
      token,
      expiresAt: good.exp * 1000,
    });
  });

  test.each(BAD_TOKENS)('is rejected if %s', async (_kind, make, says) => {
    const rejection = await trust().present(await make(good, key));
    expect(rejection).toMatchObject({ cause: 'invalid', description: expect.stringContaining(says) });
  });

  test('is missing without the Bearer scheme, which may be in any case', async () => {
    const { authenticator } = trust();
    for (const header of [undefined, '', 'Bearer', 'Basic YTpi']) {
      expect(await authenticator.authenticate(header, RESOURCE)).toMatchObject({ cause: 'missing' });
    }
    expect(await authenticator.authenticate(`bearer  ${await key.sign(good)}`, RESOURCE)).toHaveProperty('user');
  });

  test('from an issuer whose clock is a little ahead is accepted', async () => {
    expect(await trust().check({ nbf: inSeconds(2) })).toHaveProperty('user');
  });

  test('needs one of the configured audiences, in place of the endpoint', async () => {
    const { check } = trust({ audience: ['api', 'other'] });
    expect(await check({ aud: ['x', 'other'] })).toHaveProperty('user');
    expect(await check({ aud: RESOURCE })).toMatchObject({ cause: 'invalid' });
    expect(await check({ aud: 'x', client_id: 'api' })).toMatchObject({ cause: 'invalid' });
    expect(await trust().check({ aud: undefined, client_id: RESOURCE })).toMatchObject({ cause: 'invalid' });
  });

  test('with any one character of its signed part changed is rejected', async () => {
    const { present } = trust();
    const token = await key.sign(good);
    await present(token);
    const edit = fc.tuple(fc.nat(token.lastIndexOf('.')), fc.string({ unit: 'binary', maxLength: 1 }));
    await fc.assert(
      fc.asyncProperty(edit, async ([at, character]) => {
        fc.pre(character !== token[at] && !(at === 0 && character === ' '));
        expect(await present(token.slice(0, at) + character + token.slice(at + 1))).toHaveProperty('cause');
      }),
      { seed: 5, numRuns: 300 },
    );
  });
});

describe('a verified token', () => {
  test('gives the same identity at once, until it expires', async () => {
    const skip = manualClock();
    const { present } = trust();
    const exp = inSeconds(1) + 0.5;
    const token = await key.sign({ ...good, exp });
    const [first, racing] = await Promise.all([present(token), present(token)]);
    expect(racing).toBe(first);
    expect(present(token)).toBe(first);
    skip(exp * 1000 - Date.now());
    expect(await present(token)).toMatchObject({ description: 'The token has expired' });
  });

  test('is good neither at another endpoint nor with other claims', async () => {
    const { present } = trust();
    const token = await key.sign(good);
    const identity = await present(token);
    expect(await present(token, 'https://gifts.example.com/admin')).toMatchObject({ cause: 'invalid' });
    expect(await present(tampered(token, { roles: ['admin'] }))).toMatchObject({ cause: 'invalid' });
    expect(await present(token)).toBe(identity);
  });
});

describe('several issuers', async () => {
  const [OTHER, otherKey] = ['https://partner.example.com', await makeKey('one')];

  test("keep their users apart, and cannot sign for each other's", async () => {
    const { present, check } = trust([{}, { issuer: OTHER, roles: 'claims.groups' }], [key, otherKey]);
    const partner = await present(await otherKey.sign({ ...good, iss: OTHER, groups: ['g'], roles: ['r'] }));
    expect(partner).toMatchObject({ issuer: OTHER, user: { id: 'ann', roles: ['g'] } });
    expect(partner.key).not.toBe((await check({})).key);
    expect(await present(await otherKey.sign(good))).toMatchObject({ cause: 'invalid' });
  });

  test('identify claims that were verified elsewhere as the same user', async () => {
    const { authenticator, check } = trust();
    const { key: userKey } = await check({});
    expect(authenticator.identify(ISSUER, { sub: 'ann', roles: 'a' })).toMatchObject({
      key: userKey,
      user: { roles: ['a'] },
    });
    expect(authenticator.identify(OTHER, { sub: 'ann' })).toMatchObject({ cause: 'invalid' });
  });
});

describe('roles', () => {
  test.each([
    ['claims.roles', {}, []],
    ['claims.roles', { roles: 'shop admin' }, ['shop admin']],
    ['claims.roles', { roles: ['a', 1, null, ['b']] }, ['a']],
    ['claims.roles', { roles: { admin: false } }, []],
    ['claims.realm_access.roles', { realm_access: null }, []],
    ['claims.?a.orValue([]) + claims.?b.orValue([])', { b: ['x'] }, ['x']],
    ['claims.level > 2 ? ["admin"] : []', { level: 3 }, ['admin']],
    ['claims.roles.split(",")', { roles: 'a,b' }, ['a', 'b']],
    ['claims.roles.filter(role, role in ["partner"])', { roles: ['admin', 'partner'] }, ['partner']],
    ['claims.roles', { roles: ['a'], constructor: 'x' }, ['a']],
  ])('%s of %j are %j', async (roles, claims, expected) => {
    expect((await trust({ roles }).check(claims)).user.roles).toEqual(expected);
  });
});

test('a long number in a claim keeps its digits', async () => {
  const tenant = new ExactNumber('9007199254740993');
  const developer = await openDevKey(temporaryFolder());
  const token = await developer.mint({ subject: 'ann', audience: RESOURCE, claims: { tenant } });
  expect((await trust(developer.auth).present(token)).user.claims.tenant).toStrictEqual(tenant);
});

test('an issuer that differs by its final slash is named as the cause', async () => {
  expect(await trust().check({ iss: `${ISSUER}/` })).toMatchObject({ description: expect.stringContaining('slash') });
});

test('under auth: none everyone is the local user', () => {
  const authenticator = createAuthenticator('none', { folder: '.', log: recordingLog().log });
  expect(authenticator.required).toBe(false);
  expect(authenticator.authenticate('Bearer x', RESOURCE)).toBe(authenticator.authenticate(undefined, RESOURCE));
  expect(authenticator.authenticate(undefined, RESOURCE)).toMatchObject({ user: { id: 'local', roles: [] } });
});

describe('discovery', () => {
  test('names the metadata, the issuers and the scopes', () => {
    const { authenticator } = trust({ scopes: 'basic' });
    expect(authenticator.challenge(RESOURCE, { error: 'insufficient_scope', scopes: ['pay', 'basic'] })).toBe(
      'Bearer resource_metadata="https://gifts.example.com/.well-known/oauth-protected-resource/mcp", scope="basic pay", error="insufficient_scope"',
    );
    expect(authenticator.metadata(RESOURCE)).toEqual({
      resource: RESOURCE,
      authorization_servers: [ISSUER],
      bearer_methods_supported: ['header'],
      scopes_supported: ['basic'],
    });
  });

  test('no text can break out of a challenge', () => {
    const { authenticator } = trust();
    const text = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.string({ unit: fc.constantFrom('"', '\\', '\r', '\n', ',') }),
    );
    fc.assert(
      fc.property(text, fc.array(text), (description, scopes) => {
        expect(authenticator.challenge(RESOURCE, { description, scopes })).toMatch(
          /^Bearer resource_metadata="[^"]+"(, (scope|error_description)="[ !#-[\]-~]+"){0,2}$/,
        );
      }),
      { seed: 5 },
    );
  });
});
