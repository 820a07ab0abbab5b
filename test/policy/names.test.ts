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
