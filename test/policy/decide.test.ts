import { describe, expect, test } from 'vitest';
import { decide, mayApprove, planFor } from '../../src/policy/index.ts';
import { judge, load, outcome, situation, tool, user } from './support.ts';

const withRules = (rules, rest = '') =>
  load(`allow: { tools: "*" }\n${rest}\nrules:\n${rules.map((rule) => `  - { tools: t, ${rule} }`).join('\n')}`);
const anonymous = { user: user({ anonymous: true }) };
const as = (...roles) => ({ user: user({ roles }) });

describe('grants', () => {
  const policy = load(`
allow:
  - { tools: [get_*, home/*], except: get_secret, prompts: shop/greet, resources: "docs://public/*" }
  - { tools: purge, roles: admin }`);

  test.each([
    [tool('get_a'), 'permit'],
    [tool('get_secret'), 'not_granted'],
    [tool('Get_a'), 'not_granted'],
    [tool('open'), 'not_granted'],
    [tool('open', { upstream: 'home' }), 'permit'],
    [tool('open', { upstream: undefined }), 'not_granted'],
    [tool('greet'), 'not_granted'],
    [{ kind: 'prompt', name: 'greet', upstream: 'shop' }, 'permit'],
    [{ kind: 'prompt', name: 'get_a', upstream: 'shop' }, 'not_granted'],
    [{ kind: 'resource', uri: 'docs://public/{page}' }, 'permit'],
    [{ kind: 'resource', uri: 'docs://private/a' }, 'not_granted'],
  ])('%j: %s', (target, expected) => {
    const decision = judge(policy, target);
    expect([outcome(decision), decision.hidden]).toEqual([expected, expected === 'permit' ? undefined : true]);
  });

  test('to some roles', () => {
    expect(judge(policy, 'purge')).toMatchObject({ reason: 'role', hidden: true });
    expect(outcome(judge(policy, 'purge', {}, as('admin')))).toBe('permit');
    expect(judge(policy, 'purge', {}, anonymous)).toMatchObject({ reason: 'role', challenge: { scopes: [] } });
  });

  test('rules apply to what the gate grants', () => {
    const plan = planFor(
      load('rules: [{ resources: "ui://*", require: \'uri.endsWith(user.id)\' }]'),
      { kind: 'resource', uri: 'ui://ann' },
      { granted: true },
    );
    expect([user(), user({ id: 'bob' })].map((who) => outcome(decide(plan, situation({ user: who }))))).toEqual([
      'permit',
      'condition',
    ]);
  });
});

describe('identity rules', () => {
  test.each([
    [['roles: admin'], 'role', true],
    [['roles: admin, message: Admins only.'], 'role', undefined],
    [['roles: admin, message: Admins only.', 'roles: staff'], 'role', true],
    [['scopes: write', 'roles: admin'], 'role', true],
    [['require: args.n > 1', 'roles: admin'], 'role', true],
    [['require: user.id == "bob"'], 'condition', true],
    [['require: user.claims.staff'], 'policy_error', true],
    [['require: tool.annotations.readOnlyHint'], 'condition', undefined],
    [['when: args.n == 1, roles: admin'], 'role', undefined],
    [['when: args.n == 2, roles: admin'], 'permit', undefined],
    [['when: args.m == 2, roles: admin'], 'policy_error', undefined],
  ])('%j: %s, hidden: %s', (rules, reason, hidden) => {
    const decision = judge(withRules(rules), 't', { n: 1 });
    expect([outcome(decision), decision.hidden]).toEqual([reason, hidden]);
  });

  test('one challenge asks for all the scopes', () => {
    const policy = withRules(['scopes: [a, b]', 'scopes: c']);
    expect(judge(policy, 't', {}, { user: user({ scopes: ['a'] }) })).toMatchObject({
      reason: 'scope',
      challenge: { scopes: ['a', 'b', 'c'] },
    });
    expect(outcome(judge(policy, 't', {}, { user: user({ scopes: ['a', 'b', 'c'] }) }))).toBe('permit');
  });

  test.each(['roles: admin', 'scopes: a', 'confirm: Sure?', 'approve: { roles: boss }'])(
    '%s asks a stranger to sign in',
    (rule) => {
      const refusal = judge(withRules([rule]), 't', {}, anonymous);
      expect([Boolean(refusal.challenge), refusal.hidden]).toEqual([true, undefined]);
      expect(planFor(withRules([rule]), tool('t')).needsUser).toBe(true);
    },
  );
});

describe('steps', () => {
  const policy = load(`
allow: { tools: [skip, pay], roles: admin }
steps:
  ask: { tools: [next, save] }
  pick: { tools: [next_again] }
  pay: { tools: pay }
  ship: { tools: ship, notYet: "Pay first, {{ user.id }}." }
rules: [{ tools: pay, require: args.n > 0 }]
effects:
  - { after: skip, step: pay }
  - { after: next, step: pick }
  - { after: next_again, step: pay }
  - { after: pay, step: ask }`);

  test('come before other rules, and say the way', () => {
    expect(judge(policy, 'pay')).toMatchObject({
      reason: 'step',
      message:
        'This tool is not available in the step "ask", only in "pay". Calling next, then next_again leads there.',
    });
    expect(judge(policy, 'pay', {}, { listedName: ({ name }) => `shop_${name}` }).message).toContain(
      'shop_next, then shop_next_again',
    );
    expect(judge(policy, 'ship').message).toBe('Pay first, ann.');
  });

  test('never point to the end of the workflow as the way back', () => {
    expect(judge(policy, 'save', {}, { memory: { step: 'pay' } }).message).not.toContain('Calling');
  });

  test('do not bind a role that allow names', () => {
    expect(outcome(judge(policy, 'pay', { n: 1 }, as('admin')))).toBe('permit');
  });

  test('one that no longer exists reads as the first', () => {
    expect(outcome(judge(policy, 'save', {}, { memory: { step: 'gone' } }))).toBe('permit');
  });
});

test("the file's order picks the message, and a message that fails still refuses", () => {
  const policy = withRules(
    ['require: args.n > 1, message: "Not {{ args.n }}{{ args.m }}"', 'require: state.ok, message: Second'],
    'state: { ok: false }',
  );
  expect([1, 2].map((n) => judge(policy, 't', { n }).message)).toEqual(['Not 1…', 'Second']);
});

test('a rule with enforce: false is only noted', () => {
  const rules = ['roles: admin', 'require: args.missing', 'confirm: Sure?', 'id: few, limit: { calls: 1 }'];
  const policy = withRules(rules.map((rule) => `${rule}, enforce: false`));
  const permit = judge(policy, tool('t', { inputSchema: { required: ['a'] } }));
  expect(permit).toMatchObject({ kind: 'permit', consents: [], charges: [{ enforce: false }] });
  expect(permit.waived.map(outcome)).toEqual(['role', 'arguments', 'policy_error', 'confirmation']);
});

describe('facts', () => {
  const facts = `
state: { ok: true }
facts:
  door: { tool: home/status, value: result.json.closed }
  owner: { tool: get, args: { id: args.id }, value: result.json.owner, refresh: 1m }
  missing: { tool: get, errors: true, value: result.isError }
  page: { resource: "docs://pages/{{ args.id }}" }`;
  const text = (json) => ({ result: { content: [{ type: 'image' }, { type: 'text', text: JSON.stringify(json) }] } });
  const requiring = (expression, readings, args) =>
    judge(withRules([`require: '${expression}'`], facts), 't', args, { facts: readings });

  test('are asked for, and then read', () => {
    expect(requiring('facts.door', {})).toEqual({
      kind: 'needs',
      facts: [{ key: 'door', name: 'door', source: { tool: 'status', upstream: 'home', args: {} }, refreshMs: 5000 }],
    });
    expect(
      [text({ closed: true }), text({ closed: false }), { value: true }].map((door) =>
        outcome(requiring('facts.door', { door })),
      ),
    ).toEqual(['permit', 'condition', 'permit']);
  });

  test('are asked for only when they matter', () => {
    expect(outcome(requiring('state.ok || facts.door', {}))).toBe('permit');
    expect(outcome(judge(withRules(['require: "!state.ok"', 'require: facts.door'], facts), 't'))).toBe('condition');
  });

  test('take arguments', () => {
    const [one, two] = [1, 2].map((id) => requiring('facts.owner == user.id', {}, { id }).facts[0]);
    expect(one).toMatchObject({ source: { args: { id: 1 } }, refreshMs: 60_000 });
    expect(one.key).not.toBe(two.key);
    expect(outcome(requiring('facts.owner == user.id', {}, { id: 1, ID: 2 }))).toBe('arguments');
  });

  test('may be resources, which an argument cannot steer elsewhere', () => {
    expect(requiring('facts.page.ok', {}, { id: 'a/b' }).facts[0].source).toEqual({ resource: 'docs://pages/a%2Fb' });
    expect(
      outcome(requiring('facts.page.ok', { page: { result: { contents: [{ text: '{"ok": true}' }] } } }, { id: 'a' })),
    ).toBe('permit');
    expect(outcome(requiring('facts.page.ok', {}, { id: '../secret' }))).toBe('policy_error');
  });

  test('fail closed', () => {
    const failed = { result: { isError: true } };
    for (const expression of ['facts.door', '!facts.door', 'facts.?door.orValue(true)', '[1].all(n, facts.door)']) {
      for (const door of [failed, { unavailable: 'down' }])
        expect(outcome(requiring(expression, { door }))).toBe('unavailable');
    }
    expect(outcome(requiring('facts.missing', { missing: failed }))).toBe('permit');
  });
});

describe('consents', () => {
  const policy = withRules([
    `id: big, when: args.n > 200, confirm: "Pay {{ args.n }}?", approve: { roles: boss, require: approver.claims.most >= args.n }`,
  ]);

  test('are named in the permit', () => {
    expect(judge(policy, 't', { n: 200 }).consents).toEqual([]);
    expect(judge(policy, 't', { n: 201 }).consents).toMatchObject([
      { kind: 'confirm', text: 'Pay 201?' },
      { kind: 'approve', roles: ['boss'], rule: { id: 'big' } },
    ]);
  });

  test('a question that cannot be worded refuses the call', () => {
    expect(outcome(judge(withRules(['confirm: "Pay {{ args.n }}?"']), 't'))).toBe('policy_error');
  });

  test.each([
    [['boss'], { most: 300 }, 'big', true],
    [['boss'], { most: 299 }, 'big', false],
    [['boss'], {}, 'big', false],
    [[], { most: 300 }, 'big', false],
    [['boss'], { most: 300 }, 'gone', false],
  ])('an approver with %j and %j, for the rule %s: %s', (roles, claims, id, expected) => {
    const call = { target: tool('t'), rule: { id, line: 1 }, situation: situation(), args: { n: 300 } };
    expect(mayApprove(policy, call, user({ id: 'bob', roles, claims }))).toBe(expected);
  });
});

test.each([
  ['rules: [{ tools: t, require: args.n > 0 }]', false, false],
  ['rules: [{ tools: t, require: state.n > 0 }]', true, false],
  ['rules: [{ tools: t, require: facts.f }]', false, true],
  ['rules: [{ id: a, tools: t, limit: { calls: 1, by: conversation } }]', true, false],
  ['effects: [{ after: t, set: { n: 1 } }]', true, false],
  ['effects: [{ before: t, set: { userState.n: 1 } }]', false, true],
  ['steps: { a: { tools: t } }', false, false],
])('a plan knows what to load: %s', (text, usesConversation, usesUserState) => {
  const policy = load(
    `allow: { tools: t }\nstate: { n: 0 }\nuserState: { n: 0 }\nfacts: { f: { tool: x, args: { n: userState.n } } }\n${text}`,
  );
  expect(planFor(policy, tool('t'))).toMatchObject({ usesConversation, usesUserState, steps: [] });
});
