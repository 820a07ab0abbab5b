import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { authSchema } from '../../src/config/auth.ts';
import { createAuthenticator } from '../../src/identity/authenticator.ts';
import { inSeconds, makeKey, recordingLog, temporaryFolder } from './support.ts';

const RESOURCE = 'https://gifts.example.com/mcp';
const manual = readFileSync(new URL('../../docs/identity.md', import.meta.url), 'utf8');
const key = await makeKey('k', 'RS256');

const TOKENS = {
  Keycloak: {
    iss: 'https://login.example.com/realms/shop',
    aud: [RESOURCE, 'account'],
    typ: 'Bearer',
    realm_access: { roles: ['admin'] },
    resource_access: { account: { roles: ['view-profile'] } },
    scope: 'read write',
  },
  'Entra ID': {
    iss: 'https://login.microsoftonline.com/TENANT_ID/v2.0',
    aud: 'APP_ID',
    ver: '2.0',
    roles: ['admin'],
    scp: 'read write',
  },
  Auth0: {
    iss: 'https://shop.eu.auth0.com/',
    aud: [RESOURCE, 'https://shop.eu.auth0.com/userinfo'],
    'https://gifts.example.com/roles': ['admin'],
    permissions: ['read:orders'],
    scope: 'read write',
  },
  Okta: {
    iss: 'https://shop.okta.com/oauth2/default',
    aud: 'api://default',
    groups: ['admin'],
    scp: ['read', 'write'],
  },
  Cognito: {
    iss: 'https://cognito-idp.eu-west-1.amazonaws.com/POOL_ID',
    client_id: 'CLIENT_ID',
    token_use: 'access',
    'cognito:groups': ['admin'],
    scope: 'read write',
  },
};

test.each(Object.entries(TOKENS))("the manual's lines for %s read a token of its shape", async (provider, claims) => {
  const { auth } = parse(manual.split(`### ${provider}\n`)[1].split(/```(?:yaml config)?/)[1]);
  const jwks = join(temporaryFolder(), 'jwks.json');
  writeFileSync(jwks, JSON.stringify({ keys: [key.jwk] }));
  const { authenticate } = createAuthenticator(authSchema.parse({ ...auth, jwks }), {
    folder: '.',
    log: recordingLog().log,
  });
  const check = async (changes: object) =>
    authenticate(`Bearer ${await key.sign({ sub: 'ann', exp: inSeconds(60), ...claims, ...changes })}`, RESOURCE);

  const scopes = provider === 'Entra ID' ? ['api://APP_ID/read', 'api://APP_ID/write'] : ['read', 'write'];
  expect(await check({})).toMatchObject({ user: { id: 'ann', roles: ['admin'], scopes } });
  expect(await check({ aud: undefined, client_id: 'another' })).toMatchObject({ cause: 'invalid' });
});
