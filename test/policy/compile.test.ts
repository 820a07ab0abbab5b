import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { compilePolicy, policySchema, unmatchedNames } from '../../src/policy/index.ts';
import { load, tool, user } from './support.ts';

const GIFTGENIUS = readFileSync('policies/giftgenius.yaml', 'utf8');

const PRELUDE = `
upstreams: [shop]
state: { cartItems: 0 }
userState: { readAt: null }
steps: { browsing: { tools: a }, checkout: { tools: b } }`;

const problemsOf = (text) =>
  compilePolicy(text, 'p.yaml').problems.map(({ line, column, message }) => `${line}:${column} ${message}`);

describe('a mistake is one load error that gives the fix', () => {
  const rule = (keys) => `rules: [{ tools: a, ${keys} }]`;
  const require = (expression) => rule(`require: ${JSON.stringify(expression)}`);
  const effect = (keys) => `effects: [{ after: a, ${keys} }]`;
  test.each([
    ['rule: []', '1:1 Unknown key "rule". Did you mean "rules"?'],
    [rule('role: admin'), '1:21 Unknown key "role". Did you mean "roles"?'],
    ['listing: lives', 'Did you mean "live"?'],
    ['expires: 30', 'Write a duration such as'],
    ['path: mcp', 'Write a path such as'],
    ['allow: { roles: admin }', 'grants nothing'],
    ['allow: { tools: shpo/a }', '1:17 "shpo" is not among this policy\'s upstreams. Did you mean "shop"?'],
    ['allow:\n  tools: a, b', 'write a list: [a, b]'],
    ['allow: { resources: "docs://a/../*" }', 'ambiguous'],
    ['rules: [{ roles: admin }]', 'Say what this rule is for'],
    [rule('message: No'), 'restricts nothing'],
    [rule('roles: []'), 'cannot be empty'],
    [rule('scopes: read write'), 'For several, write a list'],
    [rule('limit: { calls: 1 }'), 'needs an id'],
    [rule('id: x, limit: { sum: args.n }'), '"sum" needs a "max"'],
    [rule('id: x, limit: { calls: 1, successes: 1 }'), 'counts one thing'],
    [rule('id: x, limit: { calls: 1, max: 1 }'), '"max" goes with "sum"'],
    [rule('id: x, limit: { calls: 1, by: users }'), 'Did you mean "user"?'],
    [rule('id: x, limit: { sum: user.id, max: 1 }'), 'must give a number'],
    [rule('approve: {}'), 'Say who may approve'],
    [rule('confirm: "Sure {{ args.id ?"'), 'no "}}"'],
    [rule('confirm: "Sure {{ arg.id }}?"'), 'Did you mean "args"?'],
    [
      'rules:\n- { id: x, tools: a, roles: r }\n- { id: x, tools: b, roles: r }',
      '3:9 The rule on line 2 has the id "x" too',
    ],
    [require('state.cartItem > 0'), '1:30 Unknown variable "state.cartItem". Did you mean "cartItems"?'],
    [require('cartItems > 0'), 'Did you mean "state.cartItems"?'],
    [require('state.readAt == null'), 'Did you mean "userState.readAt"?'],
    [require('has(state.other)'), 'Declare it under "state"'],
    [require('facts.open'), 'Unknown fact "facts.open"'],
    [require('user.role == "a"'), 'Did you mean "roles"?'],
    [require('tool.annotations.readonlyHint'), 'Did you mean "readOnlyHint"?'],
    [require('step in ["browsing", "chekout"]'), 'Unknown step "chekout". Did you mean "checkout"?'],
    [require('state.cartItems + 1'), 'must give true or false, but its type is number'],
    [require('args.?ok'), '.orValue('],
    [require('state.cartItems > "0"'), 'number > string'],
    [require('state.cartItems = 0'), 'The operators are =='],
    [require('result.ok'), 'only in "after" effects'],
    [require('approver.id == ""'), 'only in the "require" of "approve"'],
    [require('uri == ""'), 'only for a resource'],
    [require('args.a.startWith("a")'), 'Unknown function "startWith". Did you mean "startsWith"?'],
    [require('args.a.matches("(")'), 'missing closing )'],
    [require('duration("1 day") > duration("1h")'), 'duration() needs'],
    [require('args.list.all(state, state > 0)'), 'Choose another name'],
    ['rules: [{ resources: "*", require: args.a }]', 'only for a tool or a prompt'],
    [effect('step: chekout'), 'Unknown step "chekout". Did you mean "checkout"?'],
    [effect('when: true'), 'changes nothing'],
    [effect('before: a, step: checkout'), 'not both'],
    [effect('set: { cartItem: 1 }'), 'Did you mean "cartItems"?'],
    [effect('set: { readAt: now }'), 'Did you mean "userState.readAt"?'],
    [effect('set: { cartItems: now }'), 'must give a number, but its type is timestamp'],
    [effect('set: { cartItems: null }'), 'declare it as null'],
    [effect('set: { userState.readAt: paid }'), `'"paid"'`],
    [effect('set: { userState: { readAt: now } }'), '"userState.readAt"'],
    [effect('set: { userState.readAt: { at: now } }'), `userState.readAt: '{"at": now}'`],
    [effect('set: { userState.readAt: [] }'), 'userState.readAt: "[]"'],
    ['effects: [{ before: a, set: { cartItems: result.json.n } }]', 'only in "after" effects'],
    ['facts: { a: { value: result } }', 'add "tool" or "resource"'],
    ['facts: { a: { tool: t, value: facts.b }, b: { tool: t, args: { x: facts.a } } }', 'a reads b reads a'],
    [
      'facts: { a: { tool: t, args: { x: args.x } } }\nrules: [{ resources: "*", require: facts.a }]',
      'facts.a reads "args"',
    ],
    ['facts: { door-open: { tool: t } }', 'letters, digits and "_" only'],
    ['inject: [{ tools: a }]', 'needs "tools" and "args"'],
    ['actions: { go: {} }', '"description" is missing'],
    ['actions: { go: { description: "{{ user.id }}" } }', 'cannot hold {{ }}'],
    [
      'actions: { go: { description: Go, inputSchema: { type: object, properties: { a: { type: text } } } } }',
      'not a valid JSON Schema',
    ],
    ['conversation: state.cartItems', 'not known here, only user, meta, headers'],
    ['rules:\n  - tools: a\n    require: !state.cartItems', 'require: "!state.cartItems"'],
  ])('%s', (text, fix) => {
    expect(problemsOf(text + PRELUDE)).toEqual([expect.stringContaining(fix)]);
    expect(compilePolicy(text + PRELUDE, 'p.yaml').policy).toBeUndefined();
  });
});

test('mistakes of YAML, of keys and of expressions come all at once, in order', () => {
  const text = GIFTGENIUS.replace('upstreams:', 'upstream:')
    .replace('purpose: Pay', 'purpos: Pay')
    .replace('state.cartItems > 0', 'state.items > 0')
    .replace('roles: admin', 'roles: [[admin]]')
    .replace('require: facts', 'require: ! facts')
    .replace('step: browsing', 'step: browse');
  const { problems } = compilePolicy(text, 'p.yaml');
  expect(problems.map(({ line }) => line)).toEqual([1, 2, 24, 30, 33, 35, 39]);
});

test('defaults, and what the gate reads', () => {
  const { policy } = compilePolicy('upstreams: github\nallow: { tools: "*" }', 'policies/my.github.yaml');
  expect(policy).toMatchObject({
    name: 'my.github',
    path: '/mcp',
    upstreams: ['github'],
    steps: [],
    listing: 'auto',
    hints: true,
    anonymous: false,
    enforce: true,
    expiresMs: 30 * 86_400_000,
    needsApprovals: false,
  });
  expect(load('path: /a/mcp/\nrules: [{ tools: a, scopes: [x, y], approve: { roles: r } }]')).toMatchObject({
    path: '/a/mcp',
    scopes: ['x', 'y'],
    needsApprovals: true,
  });
  expect(load(GIFTGENIUS).revision).not.toBe(load(`${GIFTGENIUS}\n`).revision);
});

test('an action is ready to list', () => {
  expect(load('actions: { go: { description: Go, visibility: app } }').actions).toMatchObject([
    {
      name: 'go',
      inputSchema: { type: 'object' },
      _meta: { ui: { visibility: ['app'] }, 'openai/widgetAccessible': true, 'openai/visibility': 'private' },
    },
  ]);
});

test('the conversation id', () => {
  const { conversationId } = load(`conversation: 'headers[?"x-chat"].orValue(meta.chat)'`);
  const idOf = (headers, meta) => conversationId({ user: user(), headers, meta });
  expect([idOf({ 'x-chat': 'a' }, {}), idOf({}, { chat: 7 })]).toEqual(['a', '7']);
  for (const meta of [{}, { chat: '' }, { chat: [] }]) expect(idOf({}, meta)).toMatchObject({ reason: 'policy_error' });
});

test.each([
  'headers["X-Chat-Id"]',
  'headers[?"X-CHAT-ID"].orValue("none")',
  '"X-Chat-Id" in headers ? headers["x-chat-id"] : "none"',
])('a header is found in any letter case: %s', (source) => {
  const { conversationId } = load(`conversation: '${source}'`);
  expect(conversationId({ user: user(), headers: { 'x-chat-id': 'a' }, meta: {} })).toBe('a');
});

test('names that match nothing', () => {
  const policy = load(`
actions: { go: { description: Go } }
facts: { f: { tool: status } }
allow: { tools: [go, serch, home/search, "s*"], prompts: search, resources: "x://*" }`);
  expect(
    unmatchedNames(policy, [tool('search')]).map(({ line, severity, message }) => [line, severity, message]),
  ).toEqual([
    [3, 'warning', '"status" matches no tool.'],
    [4, 'warning', '"serch" matches no tool. Did you mean "search"?'],
    [4, 'warning', '"home/search" matches no tool.'],
    [4, 'warning', '"search" matches no prompt.'],
  ]);
});

test('the schema describes every key for editors', () => {
  const { properties, required } = z.toJSONSchema(policySchema, { io: 'input' });
  expect(required).toEqual(['upstreams']);
  for (const key of Object.values({ ...properties, ...properties.rules.items.properties }))
    expect(key.description).toBeTruthy();
});

test('any edit of a policy gives a policy or problems', () => {
  const scraps = fc.constantFrom(
    '',
    ...'{}[]:,-#!*&"\'.\n\t0'.split(''),
    ': {',
    'null',
    '{{',
    'constructor',
    '- ',
    '  ',
    ': []',
  );
  const edits = fc.array(fc.tuple(fc.nat(GIFTGENIUS.length), fc.nat(30), scraps), { minLength: 1, maxLength: 3 });
  const compiles = (cuts) => {
    const text = cuts.reduce(
      (whole, [at, length, scrap]) => whole.slice(0, at) + scrap + whole.slice(at + length),
      GIFTGENIUS,
    );
    const { policy, problems } = compilePolicy(text, 'p.yaml');
    expect(policy === undefined).toBe(problems.length > 0);
  };
  fc.assert(fc.property(edits, compiles), { seed: 1, numRuns: 400 });
});
