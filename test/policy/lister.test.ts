import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decide } from '../../src/policy/index.ts';
import { converse, listerOf, load, NOW, situation, user } from './support.ts';

describe('GiftGenius', () => {
  const policy = load(readFileSync('policies/giftgenius.yaml', 'utf8'));
  const TOOLS = [
    'finish_interview',
    'add_to_cart',
    'begin_checkout',
    'checkout',
    'reindex_catalog',
    'open_door',
    'door_status',
  ];
  const lister = listerOf(policy, TOOLS);
  const facts = { doorIsClosed: { value: false } };

  test('the live list follows the conversation', () => {
    const chat = converse(policy, { facts });
    const after = (name) => chat.call(name) && lister.live(chat.situation());
    expect(lister.names(after('checkout'))).toEqual(['finish_interview']);
    expect(lister.names(after('finish_interview'))).toEqual(['add_to_cart', 'begin_checkout']);
    expect(after('begin_checkout')).toMatchObject({
      step: 'checkout',
      visible: [1],
      heldBack: [
        { index: 3, message: expect.stringContaining('Your cart is empty') },
        { index: 5, message: 'The door is already open.' },
      ],
    });
    expect(lister.names(after('add_to_cart'))).toEqual(['add_to_cart', 'checkout']);
    expect(after('checkout').step).toBe('interview');
  });

  test('the stable list follows the user alone', () => {
    expect(lister.names(lister.stable(user()))).toEqual([
      'finish_interview',
      'add_to_cart',
      'begin_checkout',
      'checkout',
      'open_door',
    ]);
    expect(lister.names(lister.stable(user({ roles: ['admin'] })))).toContain('reindex_catalog');
  });

  test('equal listings are one object', () => {
    const live = (cartItems, roles) =>
      lister.live(situation({ facts, user: user({ roles }), memory: { step: 'checkout', state: { cartItems } } }));
    expect(live(1, [])).toBe(live(2, ['other']));
  });

  test('a fact is asked for, and one that cannot be read hides its tool without its message', () => {
    expect(lister.live(situation())).toMatchObject({ kind: 'needs', facts: [{ name: 'doorIsClosed' }] });
    expect(lister.live(situation({ facts: { doorIsClosed: { unavailable: 'down' } } }))).toMatchObject({
      visible: [0],
      heldBack: [],
    });
  });
});

test.each([
  ['scopes: write', user(), true],
  ['roles: admin', user({ anonymous: true }), true],
  ['roles: admin, enforce: false', user(), true],
  ['when: args.n > 1, roles: admin', user(), true],
  ['require: facts.byArgs', user(), true],
  ['id: none, limit: { calls: 0 }, confirm: Sure?, approve: { roles: boss }', user(), true],
  ['roles: admin, message: Admins only.', user(), false],
  ['roles: admin, require: args.n > 1', user(), false],
  ['require: user.claims.staff', user(), false],
])('under %s, %j sees the tool: %s', (rule, who, listed) => {
  const lister = listerOf(
    load(`allow: { tools: t }\nfacts: { byArgs: { tool: x, args: { n: args.n } } }\nrules: [{ tools: t, ${rule} }]`),
    ['t'],
  );
  const expected = { visible: listed ? [0] : [], heldBack: [] };
  expect([lister.stable(who), lister.live(situation({ user: who }))]).toMatchObject([expected, expected]);
});

test('only the facts that can matter are asked for, all at once', () => {
  const policy = load(`
state: { ok: false }
facts: { a: { tool: x }, b: { tool: x }, c: { tool: x } }
steps: { one: { tools: [t, u, v] }, two: { tools: w } }
rules:
  - { tools: t, require: state.ok }
  - { tools: [t, w], require: facts.a }
  - { tools: u, require: facts.b }
  - { tools: v, require: facts.c }`);
  expect(
    listerOf(policy, [...'tuvw'])
      .live(situation())
      .facts.map(({ name }) => name),
  ).toEqual(['b', 'c']);
});

describe('for any policy and history', () => {
  const TOOLS = ['a1', 'a2', 'b1', 'b2', 'c'];
  const STEPS = ['s0', 's1', 's2'];
  /** Each condition, and the same in JavaScript. One that throws refuses. */
  const CONDITIONS = {
    'state.n > 0': (w) => w.n > 0,
    'state.n % 2 == 0': (w) => w.n % 2 === 0,
    '!userState.marked': (w) => !w.marked,
    'step != "s1"': (w) => w.step !== 's1',
    'facts.open': (w) => w.open,
    'facts.open || state.n > 1': (w) => w.open || w.n > 1,
    'facts.named': (w, name) => w.open === name.endsWith('1'),
    'user.id == "ann"': (w) => w.user.id === 'ann',
    'user.claims.level > state.n': (w) => w.user.claims.level.valueOf() > w.n,
    '"x" in user.roles': (w) => w.user.roles.includes('x'),
    'tool.name.endsWith("1")': (_w, name) => name.endsWith('1'),
    'tool.name < "b" || state.n == 1': (w, name) => name < 'b' || w.n === 1,
    'now.getSeconds() < 30': (w) => w.second < 30,
    'conversation.id == "one"': (w) => w.chat === 'one',
  };
  const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
  const tools = fc.subarray([...TOOLS, 'a*', '*1', '*'], { minLength: 1, maxLength: 3 });
  const roles = fc.subarray(['x', 'y'], { minLength: 1 });
  const condition = fc.constantFrom(...Object.keys(CONDITIONS));
  const common = {
    tools,
    except: maybe(fc.constantFrom(['a2'], ['b*'])),
    when: maybe(condition),
    message: maybe(fc.constant('No {{ state.n }}')),
    enforce: fc.constantFrom(true, true, false),
  };
  const sources = fc.record({
    allow: fc.array(fc.record({ tools, roles: maybe(roles) }), { maxLength: 2 }),
    steps: fc.record(Object.fromEntries(STEPS.map((step) => [step, fc.record({ tools })]))),
    rules: fc.array(
      fc.oneof(fc.record({ ...common, roles }), fc.record({ ...common, require: condition, roles: maybe(roles) })),
      { maxLength: 4 },
    ),
    effects: fc.array(
      fc.record({
        after: tools,
        step: maybe(fc.constantFrom(...STEPS)),
        set: fc.constantFrom({ n: 'state.n + 1' }, { n: 0 }, { 'userState.marked': true }),
      }),
      { minLength: 1, maxLength: 4 },
    ),
  });
  const turns = fc.record({
    name: fc.constantFrom(...TOOLS),
    user: fc.record({
      id: fc.constantFrom('ann', 'bob'),
      roles: fc.subarray(['x', 'y']),
      scopes: fc.constant([]),
      claims: fc.constantFrom({}, { level: 1 }, { level: 3 }),
    }),
    open: fc.boolean(),
    second: fc.constantFrom(0, 45),
    chat: fc.constantFrom('one', 'two'),
  });

  const names = (globs, name) => globs?.some((glob) => new RegExp(`^${glob.replace('*', '.*')}$`).test(name));
  function modelAllows({ allow, steps, rules }, world, name) {
    const hasRole = ({ roles }) => !roles || roles.some((role) => world.user.roles.includes(role));
    const holds = (expression) => !expression || CONDITIONS[expression](world, name);
    const passes = (rule) => {
      try {
        return !holds(rule.when) || (hasRole(rule) && holds(rule.require));
      } catch {
        return false;
      }
    };
    const granted = [...allow, steps[world.step]].some((grant) => names(grant.tools, name) && hasRole(grant));
    return (
      granted &&
      rules.filter((rule) => rule.enforce && names(rule.tools, name) && !names(rule.except, name)).every(passes)
    );
  }

  test('the live list holds exactly the tools that may be called, as a model of the language has it', () => {
    const agrees = (source, history) => {
      const facts = { open: { tool: 'x' }, named: { tool: 'x', args: { name: 'tool.name' } } };
      const policy = load(
        Object.entries({ ...source, facts, state: { n: 0 }, userState: { marked: false } })
          .map(([key, value]) => `${key}: ${JSON.stringify(value)}`)
          .join('\n'),
      );
      const lister = listerOf(policy, TOOLS);
      const fields = {};
      const chat = converse(policy, fields);
      const world = { step: 's0', n: 0, marked: false };
      for (const turn of history) {
        Object.assign(world, turn);
        const fact = ({ source: { args } }) => ({
          value: args.name ? turn.open === args.name.endsWith('1') : turn.open,
        });
        Object.assign(fields, { user: turn.user, conversation: { id: turn.chat, source: 'client' }, fact });
        chat.now = NOW + turn.second * 1000;

        const allowed = TOOLS.filter((name) => modelAllows(source, world, name));
        const live = lister.live(chat.situation());
        expect(lister.names(live)).toEqual(allowed);
        expect(TOOLS.filter((_name, at) => decide(lister.plans[at], chat.situation(), {}).kind === 'permit')).toEqual(
          allowed,
        );
        expect(lister.names(lister.stable(turn.user))).toEqual(expect.arrayContaining(allowed));
        for (const { message } of live.heldBack) expect(message).toBe(`No ${world.n}`);

        chat.call(turn.name);
        const { n } = world;
        for (const { after, step, set } of allowed.includes(turn.name) ? source.effects : []) {
          if (!names(after, turn.name)) continue;
          world.step = step ?? world.step;
          if ('n' in set) world.n = set.n === 0 ? 0 : n + 1;
          else world.marked = true;
        }
      }
    };
    fc.assert(fc.property(sources, fc.array(turns, { minLength: 20, maxLength: 30 }), agrees), {
      seed: 1,
      numRuns: 200,
    });
  });
});
