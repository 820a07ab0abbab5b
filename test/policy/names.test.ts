import fc from 'fast-check';
import { expect, test } from 'vitest';
import { normaliseUri } from '../../src/policy/index.ts';
import { compileGlob } from '../../src/policy/names.ts';
import { judge, load, outcome } from './support.ts';

const textOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((parts) => parts.join(''));

test('a glob agrees with a regular expression', () => {
  const agrees = (glob, text) => compileGlob(glob)(text) === new RegExp(`^${glob.replaceAll('*', '.*')}$`).test(text);
  fc.assert(fc.property(textOf('a', 'b', '*'), textOf('a', 'b'), agrees), { seed: 1, numRuns: 3000 });
});

test('a glob does not backtrack', () => {
  expect(compileGlob(`${'*a'.repeat(50)}*b*`)('a'.repeat(100_000))).toBe(false);
});

test.each([
  'docs://Public/a.b/c..d/...',
  'ui://widget/cart.html?v=1.2#top',
  'https://example.com',
  'file:///home/my%20notes/é x.txt',
  'repo://owner%2Fname/100%',
  'proxy://cache/https://example.com/a',
  'urn:isbn:123',
  'readme',
  'docs://{section}/{+path}',
])('%s stays as it is', (uri) => {
  expect(normaliseUri(uri)).toBe(uri);
});

test.each([
  ['docs://public/a/../b/./c', 'docs://public/b/c'],
  ['file:///public/%2e%2E/private/a/..', 'file:///private/'],
  ['DOCS://%70rivate/a', 'docs://private/a'],
  ['file://localhost//etc//passwd', 'file:///etc/passwd'],
  ['file:/etc/passwd', 'file:///etc/passwd'],
  ['https://Example.COM:443/A', 'https://example.com/A'],
])('%s is %s', (uri, normal) => {
  expect(normaliseUri(uri)).toBe(normal);
});

test.each([
  'docs://public/../private/a',
  'docs://public/%2e%2e/private/a',
  'docs://public/..%2fprivate/a',
  'docs://public/a%5c..%5c..%5cprivate',
  'docs://public/%252e%252e/private',
  'docs://public/..\\private',
  'docs://public/.\t./private',
  'docs://public/..;/private',
  'docs://public/a//../b',
  'docs://public/a?/../../private',
  'docs://../a',
  'docs:public/../private',
  'docs://public/a%00',
  'https://example.com@evil.example/',
  ' docs://a',
  '',
])('%j is refused', (uri) => {
  expect(normaliseUri(uri)).toBeUndefined();
});

test('a normal URI is settled: no parser finds a way out of its folder', () => {
  const settled = (tail) => {
    const normal = normaliseUri(`file:///public/${tail}`);
    if (normal === undefined) return;
    expect(normaliseUri(normal)).toBe(normal);
    if (normal.startsWith('file:///public/')) expect(new URL(unescape(normal)).pathname).toMatch(/^\/public\//);
  };
  fc.assert(
    fc.property(
      textOf('a', '/', '.', '..', '%2e', '%2f', '%5c', '%25', '%', '2', '%32', '%65', 'e', '%09', '?', ' '),
      settled,
    ),
    { seed: 1, numRuns: 20_000 },
  );
});

test('a rule on resources holds for every spelling', () => {
  const policy = load('allow: { resources: "*" }\nrules: [{ resources: "file:///my secrets/*", roles: admin }]');
  for (const uri of ['file:///my%20secrets/a', 'file:///my secrets%2Fa', 'FILE:/x/..//%6Dy secrets/a']) {
    expect(outcome(judge(policy, { kind: 'resource', uri: normaliseUri(uri) }))).toBe('role');
  }
});

test.each([
  ['file:///a.md', 'permit'],
  ['file:///secret?.md', 'not_granted'],
  ['docs://a/b?page=2', 'permit'],
  ['find://all?q=a', 'permit'],
  ['docs://Drafts/a', 'not_granted'],
  ['docs://a/.env?x', 'role'],
  ['docs://a/.env#/sample.env', 'role'],
  ['docs://a/sample.env', 'permit'],
])('a query, a fragment or capitals gain nothing: %s', (uri, expected) => {
  const policy = load(`
allow: { resources: ["file:///*.md", "docs://*", "find://all?q=*"], except: "docs://drafts/*" }
rules: [{ resources: "*.env", except: "*/sample.env", roles: admin }]`);
  expect(outcome(judge(policy, { kind: 'resource', uri }))).toBe(expected);
});

const reading = (policy, asked) => {
  const uri = normaliseUri(asked);
  return uri === undefined ? 'refused' : outcome(judge(policy, { kind: 'resource', uri }));
};
const SECRETS = ['docs://private/*', 'https://example.com/secret', 'file:///secret/*', 'db://rows?table=secret'];
const restricting = load(`allow: { resources: "*" }\nrules: [{ resources: ${JSON.stringify(SECRETS)}, roles: admin }]`);
const granting = (pattern) => load(`allow: { resources: "${pattern}" }`);

test.each([
  'docs://private:/a',
  'docs://@private/a',
  'docs://ann:x@Private/a',
  'https://example.com:0443/secret',
  'https://example.com:/secret',
  'https://ｅxample.com/secret?a#b',
  'file://x/secret/a',
  'db://rows?table=secret#x',
])('%s does not get past a rule', (uri) => {
  expect(reading(restricting, uri)).toBe('role');
});

test.each([
  ['docs://public/*', 'docs://public%2Fx@private/a', 'not_granted'],
  ['docs://public/*', 'docs://public%2Fx/a', 'not_granted'],
  ['db://rows?*&safe', 'db://rows?all#&safe', 'not_granted'],
  ['docs://public/*', 'docs://public/a%2Fb c?d#e', 'permit'],
  ['https://example.com', 'https://example.com', 'permit'],
  ['https://bücher.example/*', 'https://bücher.example/é', 'permit'],
  ['repo://owner%2Fname/*', 'repo://owner%2fname/a', 'permit'],
  ['db://ann@host/*', 'db://ann@host/a', 'permit'],
  ['file://Notes.md', 'file://Notes.md', 'permit'],
  ['ui://cart#top', 'ui://cart#top', 'permit'],
])('under a grant of %s, %s is %s', (pattern, uri, expected) => {
  expect(reading(granting(pattern), uri)).toBe(expected);
});

test('what is permitted is permitted as `new URL` reads it', () => {
  const some = (...pieces) => fc.constantFrom(...pieces);
  const uris = fc.tuple(
    some('docs://', 'DOCS://', 'https://', 'file://', 'db://'),
    some('', '', '@', ':@', 'ann@', 'public%2Fx@'),
    some('', 'private', 'public', 'public%2F', 'example.com', 'EXAMPLE%2ecom', 'rows'),
    some('', '', ':', ':443', ':0443'),
    some('', '/a', '/secret', '/secret/a', '/x/../secret', '/%73ecret'),
    some('', '?', '?table=secret'),
    some('', '#', '#x'),
  );
  const onlyPublic = granting('docs://public/*');
  const agrees = (parts) => {
    const asked = parts.join('');
    const url = URL.parse(normaliseUri(asked) ?? '');
    if (!url) return;
    const place = `${url.protocol}//${url.protocol === 'file:' ? '' : url.host}${url.pathname}`;
    const isSecret = [place, place + url.search].some((text) => SECRETS.some((glob) => compileGlob(glob)(text)));
    if (isSecret) expect(reading(restricting, asked)).toBe('role');
    if (!place.startsWith('docs://public/')) expect(reading(onlyPublic, asked)).toBe('not_granted');
  };
  fc.assert(fc.property(uris, agrees), { seed: 1, numRuns: 10_000 });
});

test('a URI has at most 8,192 characters', () => {
  const ofLength = (length) => 'docs://public/'.padEnd(length, 'a');
  expect([8192, 8193].map((length) => reading(restricting, ofLength(length)))).toEqual(['permit', 'refused']);
  expect(outcome(judge(restricting, { kind: 'resource', uri: ofLength(8193) }))).toBe('not_granted');
});
