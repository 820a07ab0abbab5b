import { describe, expect, test } from 'vitest';
import { authSchema } from '../../src/config/auth.ts';
import { credentialFaults, credentialsSchema } from '../../src/config/credentials.ts';
import { readYaml } from '../../src/yaml/read.ts';

const ISSUER = 'issuer: "https://login.example.com"';
const CLIENT = '{ tokenUrl: "https://login.example.com/token", clientId: a, clientSecret: b }';

const problems = (text: string, schema) =>
  readYaml(text, 'toolgate.yaml', schema).problems.map(({ message }) => message);

describe('auth', () => {
  test.each(['none', ISSUER, `- ${ISSUER}`, 'issuer: http://localhost:8080/realms/a', 'issuer: "http://[::1]:1"'])(
    'takes %s',
    (text) => expect(problems(text, authSchema)).toEqual([]),
  );

  test.each([
    ['false', 'the word none'],
    ['[]', 'empty'],
    ['audience: api', '"issuer" is missing'],
    ['issuer: login.example.com', 'https://'],
    ['issuer: http://login.example.com', 'only on loopback'],
    ['issuer: http://127.0.0.1.example.com', 'only on loopback'],
    ['issuer: http://localhost@example.com', 'only on loopback'],
    [`{ ${ISSUER}, jwks: "http://keys.example.com" }`, 'only on loopback'],
    [`{ ${ISSUER}, role: claims.groups }`, 'Did you mean "roles"'],
    [`{ ${ISSUER}, roles: realm_access.roles }`, 'over "claims"'],
    [`{ ${ISSUER}, roles: "claims.cognito:groups" }`, ':'],
    [`{ ${ISSUER}, scopes: read write }`, 'several as a list'],
    [`[{ ${ISSUER} }, { ${ISSUER} }]`, 'given twice'],
  ])('refuses %s', (text, says) => expect(problems(text, authSchema)).toEqual([expect.stringContaining(says)]));
});

describe('credentials', () => {
  test.each([
    ['jwt', 'the word forward'],
    ['{}', 'Give one of'],
    [`{ jwt: {}, tokenExchange: ${CLIENT} }`, 'Keep either'],
    [`tokenExchange: ${CLIENT.replace('https', 'http')}`, 'only on loopback'],
    ['jwt: { lifetime: 2h }', 'between 10s and 1h'],
    ['jwt: { claims: { aud: user.id } }', 'sets this claim itself'],
    ['headers: { Mcp-Session-Id: user.id }', 'sets this header itself'],
    ['headers: { "X User": user.id }', 'only letters'],
    ['headers: { X-User: user.id + args.id }', 'args'],
    ['headers: { X-User: user.email }', 'email'],
  ])('refuses %s', (text, says) => expect(problems(text, credentialsSchema)).toEqual([expect.stringContaining(says)]));

  test.each([
    [[], { a: { credentials: 'forward' } }, undefined],
    [[], { a: { credentials: 'forward' }, b: {} }, 'single upstream'],
    ['none', { a: { credentials: 'forward' } }, 'auth: none'],
    ['none', { a: { credentials: { tokenExchange: {} } } }, 'auth: none'],
    [[], { a: { headers: { Authorization: 'x' }, credentials: { jwt: {} } } }, 'authorization is set twice'],
    [[], { a: { headers: { 'X-User': 'x' }, credentials: { headers: { 'x-user': 'user.id' } } } }, 'set twice'],
  ])('are checked against auth %j and the upstreams %j', (auth, upstreams, says) => {
    const messages = credentialFaults({ auth, upstreams }).map(({ message }) => message);
    expect(messages).toEqual(says ? [expect.stringContaining(says)] : []);
  });
});
