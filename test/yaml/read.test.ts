import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { stringifyJson } from '../../src/mcp/json.ts';
import { formatProblem } from '../../src/yaml/problem.ts';
import { readYaml } from '../../src/yaml/read.ts';

const read = (text, schema = z.unknown(), options = {}) => readYaml(text, 'f.yaml', schema, options);
const problemsOf = (...args) =>
  read(...args).problems.map(({ line, column, message }) => `${line}:${column} ${message}`);

describe('what YAML would misread is answered with the quoted form', () => {
  test.each([
    ['require: ! state.tainted', 'require: "! state.tainted"'],
    ['require: !state.tainted # why', 'require: "!state.tainted"'],
    ['require: !(a && b)', 'require: "!(a && b)"'],
    ['- { tools: a, require: ! f(a, b), message: No }', 'require: "! f(a, b)"'],
    ['require: a ? b : c', 'require: "a ? b : c"'],
    ['require: "a" in b', `require: '"a" in b'`],
    ['require: a == "b #c"', `require: 'a == "b #c"'`],
    ['confirm: Refund #{{ args.id }}', 'confirm: "Refund #{{ args.id }}"'],
    ['confirm: Refund order # {{ args.id }}', 'confirm: "Refund order # {{ args.id }}"'],
    ['confirm: {{ args.id }}', 'confirm: "{{ args.id }}"'],
    ['confirm: {{ args.id }} will go', 'confirm: "{{ args.id }} will go"'],
    ['message: Ask in #support', 'message: "Ask in #support"'],
    ['message: #1 rule', 'message: "#1 rule"'],
    ['- { message: No, sorry, tools: a }', 'message: "No, sorry"'],
    ['- { tools: a, confirm: Pay {{ args.n }}? }', 'confirm: "Pay {{ args.n }}?"'],
    ['- { set: { a: b[0] } }', 'a: "b[0]"'],
    [`command: [node, \${X}]`, `"\${X}"`],
    [`a: { url: http://\${HOST}/mcp, b: 1 }`, `"http://\${HOST}/mcp"`],
    ['tools: *', '"*"'],
    ['tools: [a, *_all]', '"*_all"'],
  ])('%s', (text, quoted) => {
    expect(problemsOf(text)).toEqual([expect.stringContaining(`Put it in quotes: ${quoted}`)]);
  });
});

test.each([
  ['a: 1\nroles:\nb: 2', '2:1 "roles" has no value'],
  ['a: 1\n"a": 2', '2:1 "a" is given twice'],
  ['a:\n\tb: 1', '2:1 YAML does not allow a tab'],
  ['a: 1\n---\nb: 2', '2:1 A file holds one YAML document'],
  ['', '1:1 This file is empty'],
  ['# nothing\n', '1:1 This file is empty'],
  ['a\0:\0 \x001\0', 'not UTF-8'],
  ['a: &a [*a]', 'inside what it stands for'],
  ['name:\u00a0x\nb: 1', '1:1 YAML takes the no-break space'],
  ['```yaml\na: 1\n```', '1:1 This is a Markdown fence'],
  ['__proto__: 1', 'cannot be a key'],
  [
    Array.from({ length: 12 }, (_, n) => `k${n}: &k${n} [${n ? Array(9).fill(`*k${n - 1}`) : 1}]`).join('\n'),
    'alias count',
  ],
])('%j is refused', (text, message) => {
  expect(problemsOf(text)).toEqual([expect.stringContaining(message)]);
});

test.each([
  ['\uFEFFa: 1\r\nb: |\r\n  é\r\n', '{"a":1,"b":"é\\n"}'],
  [
    '---\nmessage: No # why\nroles: admin #only\nrequire: a > 0 #why\nconfirm: "a #b" #c',
    '{"message":"No","roles":"admin","require":"a > 0","confirm":"a #b"}',
  ],
  ['a: &x { b: 1 }\nc: { <<: *x, d: null }', '{"a":{"b":1},"c":{"b":1,"d":null}}'],
  ['a: [9007199254740993, 7, 0.5, !!str 1]\n007: x', '{"a":[9007199254740993,7,0.5,"1"],"007":"x"}'],
])('%j is read', (text, json) => {
  expect(stringifyJson(read(text).value)).toBe(json);
});

test("a schema's faults come all at once, each at its place", () => {
  const item = z.strictObject({ name: z.string(), mode: z.enum(['live', 'stable']).optional() });
  const schema = z.strictObject({
    items: z.union([item, z.array(item)]),
    port: z.union([z.number(), z.literal('none')]),
  });
  expect(problemsOf('items:\n  - { nmae: a }\n  - { name: 1, mode: lve }\nport: []\nother: 1', schema)).toEqual([
    '2:5 "name" is missing.',
    '2:7 Unknown key "nmae". Did you mean "name"?',
    '3:13 Expected a text. Put it in quotes.',
    '3:22 Expected live or stable. Did you mean "live"?',
    '4:7 Expected a number or none.',
    '5:1 Unknown key "other". The keys here are items, port.',
  ]);
});

test('mapString changes values, and what it throws is a problem there', () => {
  const mapString = (text) => (text === 'bad' ? JSON.parse('{') : text.toUpperCase());
  expect(read('a: [b, 1]', z.unknown(), { mapString }).value).toEqual({ a: ['B', 1] });
  expect(problemsOf('a: [b, bad]', z.unknown(), { mapString })).toEqual([expect.stringMatching(/^1:8 .*JSON/)]);
});

test('a problem is shown with its line and a caret', () => {
  const { problemAt } = read('\uFEFFa:\r\n  b: [c, d]\r\n');
  expect(formatProblem(problemAt(['a', 'b', 1], 'Odd.', 'warning'))).toBe(
    'f.yaml:2:10 warning: Odd.\n    b: [c, d]\n           ^',
  );
  expect(problemAt(['a', 'b', 'gone'], '')).toMatchObject({ line: 2, column: 3 });
});

test('any text gives a value or problems', () => {
  const scraps = fc.constantFrom(
    ...'a1{}[]:,-#!*&"\'|>?%\n\t '.split(''),
    ': ',
    '- ',
    '<<',
    '---',
    '&a ',
    '*a',
    '\r',
    '!!',
  );
  const reads = (parts) => {
    const { value, problems } = read(parts.join(''));
    expect(value === undefined).toBe(problems.length > 0);
    for (const problem of problems) expect(formatProblem(problem)).toMatch(/^f\.yaml:[1-9]\d*:[1-9]/);
  };
  fc.assert(fc.property(fc.array(scraps, { maxLength: 25 }), reads), { seed: 1, numRuns: 3000 });
  expect(read('['.repeat(20_000)).problems).not.toEqual([]);
});
