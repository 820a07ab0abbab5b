import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parseJson } from '../../src/mcp/json.ts';
import { OVERLOADS } from '../../src/policy/cel/functions.ts';
import { MACROS } from '../../src/policy/cel/syntax.ts';
import { judgeCheck } from '../../src/policy/checks.ts';
import { applyEffects, compilePolicy, decide, planFor } from '../../src/policy/index.ts';
import { Scope } from '../../src/policy/scope.ts';
import { judge, listerOf, load, outcome, situation, tool, user } from './support.ts';

const ALLOW = 'allow: { tools: "*" }\n';
const requiring = (expression, more = '') =>
  load(`${ALLOW}${more}\nrules: [{ tools: t, require: ${JSON.stringify(expression)} }]`);
const problemsIn = (text) =>
  compilePolicy(`upstreams: [shop]\n${ALLOW}${text}`, 'p.yaml').problems.map((p) => p.message);

/** The value of an expression, as JSON. It is computed from arguments, so that nothing is folded at load. */
function computed(expression, args = {}) {
  const decision = judge(load(`${ALLOW}inject: { tools: t, args: { out: ${JSON.stringify(expression)} } }`), 't', args);
  return decision.kind === 'permit' ? decision.args.out : decision.detail;
}

const KEY = ['AKIA', 'QWERTYUIOPASDFGH'].join('');

describe('functions', () => {
  test.each([
    ['json(args.x).a[1]', '\uFEFF{"a": [1, {"constructor": 2}]}', { constructor: 2 }],
    ['string(json(args.x))', '9007199254740993', '9007199254740993'],
    [
      'yaml(args.x)',
      '- &a {on: no, day: 2027-01-02, n: 1.5}\r\n- *a',
      Array(2).fill({ on: 'no', day: '2027-01-02', n: 1.5 }),
    ],
    ['string(yaml(args.x).id)', 'id: 9007199254740993', '9007199254740993'],
    ['yaml(args.x).keys', '__proto__: {keys: 1}\nkeys: 2', 2],
    ['yaml(args.x)', '', null],
    ['args.x.findAll("[A-Z]{2}(\\\\d+)")', 'é😀 GB12, DE345', ['GB12', 'DE345']],
    ['emails(args.x)', 'Ann <ann.lee+1@example.com>, bo@b.example.org.', ['ann.lee+1@example.com', 'bo@b.example.org']],
    ['secrets(args.x)', `key=${KEY} and prose`, [KEY]],
    ['texts(args.x)', { a: ['x', { b: 'y', n: 1 }], c: null }, ['x', 'y']],
    ['texts(args).exists(t, size(secrets(t)) > 0)', { edits: [{ newText: KEY }] }, true],
    [
      'args.x.distinct()',
      parseJson('[1, "1", 1.0000000000000000000, [1], [1], {"a":1,"b":2}, {"b":2,"a":1}]'),
      [1, '1', [1], { a: 1, b: 2 }],
    ],
    [
      '[args.x.flatten(), args.x.flatten(2)]',
      [1, [2, [3]], []],
      [
        [1, 2, [3]],
        [1, 2, 3],
      ],
    ],
    ['[args.x.min(), args.x.max()]', [3, -1.5, 10], [-1.5, 10]],
    ['args.x.map(d, timestamp(d, "UTC")).max()', ['2027-01-02', '2027-03-01'], '2027-03-01T00:00:00.000Z'],
    ['args.x.all(i, n, i == 0 || args.x[i - 1] < n)', [1, 2, 5], true],
    ['args.x.exists(k, v, k == "b" && v == 2)', { a: 1, b: 2 }, true],
    ['args.x.transformList(i, n, i > 0, i * n)', [5, 6, 7], [6, 14]],
    ['[args.?x.orValue(5), args.?x.?y.orValue(6), args.?x.or(optional.of(7)).value()]', null, [5, 6, 7]],
    ['args.?x.orValue(5)', false, false],
    ['args.x.replace(" ", "")', 'GB12 3456 78', 'GB12345678'],
    ['args.x.lowerAscii()', 'A\u212aÉ', 'a\u212aÉ'],
    ['[args.x.indexOf("b"), args.x.substring(1, 2), size(args.x)]', '😀ab', [2, 'a', 3]],
    ['args.x.split(",")', 'a,,b,', ['a', '', 'b', '']],
    ['int(timestamp(args.x))', '2009-02-13T23:31:30Z', 1234567890],
    ['timestamp(args.x).getHours("+02:00")', '2009-02-13T23:31:30Z', 1],
    ['timestamp(args.x).getDayOfYear("America/New_York")', '2027-07-01T02:00:00Z', 180],
  ])('%s', (expression, x, expected) => {
    expect(computed(expression, { x })).toEqual(expected);
  });

  test.each([
    ['json(args.x)', '{hunter2', 'json() cannot read this text'],
    ['yaml(args.x)', 'a: [hunter2', 'yaml() cannot read this text'],
    ['yaml(args.x)', 'a: 1\na: 2', 'yaml() cannot read this text'],
    ['yaml(args.x)', 'a: 1\n---\nb: 2', 'one document'],
    ['args.x.min()', [], 'not empty'],
    ['args.x.max()', [1, 'hunter2'], 'a list of numbers'],
    ['int(args.x)', '', 'int conversion error'],
    ['double(args.x)', 'NaN', 'double conversion error'],
    ['timestamp(args.x)', '2027-02-30T00:00:00Z', 'a date that exists'],
    ['timestamp(args.x, "UTC")', '2027-02-29', 'a date that exists'],
    ['timestamp("2027-02-28", args.x)', 'hunter2', 'a time zone'],
    ['host(args.x)', 'javascript:alert(1);x@example.com', 'URL with a host'],
    ['host(args.x)', '/example.com', 'URL with a host'],
  ])('%s fails on %j', (expression, x, why) => {
    expect(computed(expression, { x })).toContain(why);
    expect(computed(expression, { x })).not.toContain('hunter2');
  });

  test.each([
    ['2027-05-15', 'America/New_York', '2027-05-15T04:00:00.000Z'],
    ['2027-01-15 09:30', 'Asia/Kolkata', '2027-01-15T04:00:00.000Z'],
    ['2027-11-07T01:30:00', 'America/New_York', '2027-11-07T05:30:00.000Z'],
    ['2027-11-07T12:00:00', 'America/New_York', '2027-11-07T17:00:00.000Z'],
    ['2027-03-14T02:30:00', 'America/New_York', '2027-03-14T07:30:00.000Z'],
    ['2027-05-15T10:00:00+02:00', 'America/New_York', '2027-05-15T08:00:00.000Z'],
    ['2027-05-15', '-03:30', '2027-05-15T03:30:00.000Z'],
  ])('timestamp(%j, %j)', (date, zone, expected) => {
    expect(computed('timestamp(args.date, args.zone)', { date, zone })).toBe(expected);
  });

  test.each([
    ['www.Example.com/a?b', 'www.example.com'],
    ['example.com:8080', 'example.com'],
    ['//example.com', 'example.com'],
    ['example.com@other.org/x', 'other.org'],
    ['other.org/?next=https://example.com', 'other.org'],
    ['localhost', 'localhost'],
  ])('host(%j)', (x, expected) => expect(computed('host(args.x)', { x })).toBe(expected));

  test.each([
    ['See https://a.com/x?y=1, (www.b.org) or c.io/d.', ['https://a.com/x?y=1', 'www.b.org', 'c.io/d']],
    ['[a.com/x](https://b.com/y) <a href="http://c.com/A_(b)">', ['a.com/x', 'https://b.com/y', 'http://c.com/A_(b)']],
    [
      'http://a.com,http://b.com 10.0.0.1:81/x Example.COM!',
      ['http://a.com', 'http://b.com', '10.0.0.1:81/x', 'Example.COM'],
    ],
    ['请访问https://例子.cn/页面。或者访问example.com吧', ['https://例子.cn/页面', 'example.com']],
    ['first.co@mail.example.com wrote main.py, src/a.io and report.txt, e.g. for 3.50', []],
  ])('links(%j)', (x, expected) => expect(computed('links(args.x)', { x })).toEqual(expected));

  test('result.text is all the text blocks, and result.json reads the first', () => {
    const policy = load(
      `${ALLOW}state: { seen: null }\neffects: [{ after: t, set: { seen: "[result.text, result.json]" } }]`,
    );
    const content = [{ type: 'text', text: '[1]' }, { type: 'image' }, { type: 'resource', resource: { text: 'b' } }];
    const { memory } = applyEffects(planFor(policy, tool('t')), 'after', situation(), {}, { content });
    expect(memory.state.seen).toEqual(['[1]\nb', [1]]);
  });
});

test('the manual lists every function', () => {
  const manual = readFileSync('docs/expressions.md', 'utf8');
  const names = [...OVERLOADS.map(({ name }) => name), ...MACROS];
  expect(names.filter((name) => !new RegExp(`\\b${name}\\(`).test(manual))).toEqual([]);
});

describe('define', () => {
  const DEFINE = `
state: { open: true }
define:
  free: bags[user.claims.tier][order.cabin]
  order: args.order
  bags: { gold: { economy: 3 }, regular: { economy: 1 } }
  isStaff: '"staff" in user.roles'
  isOpen: state.open`;
  const gold = { user: user({ claims: { tier: 'gold' } }) };

  test('names expressions and tables, in any order', () => {
    const policy = requiring('order.bags <= free && [1].all(free, free == 1)', DEFINE);
    expect(outcome(judge(policy, 't', { order: { cabin: 'economy', bags: 3 } }, gold))).toBe('permit');
    expect(outcome(judge(policy, 't', { order: { cabin: 'economy', bags: 4 } }, gold))).toBe('condition');
    expect(judge(policy, 't', { order: { bags: 1 } }, gold).detail).toMatch(/^bags.*line 5.*no such key "cabin"/);
  });

  test('reads what its expression reads, for lists and for letter case', () => {
    expect(judge(requiring('isStaff', DEFINE), 't')).toMatchObject({ hidden: true });
    expect(outcome(judge(requiring('order.?force.orValue(true)', DEFINE), 't', { order: { Force: 1 } }))).toBe(
      'arguments',
    );
    const lister = listerOf(requiring('isOpen', DEFINE), ['t']);
    const listed = (open) => lister.names(lister.live(situation({ memory: { state: { open } } })));
    expect([listed(true), listed(false), listed(true)]).toEqual([['t'], [], ['t']]);
  });

  test.each([
    ['define: { a: b, b: a }', 'A definition cannot depend on itself: a reads b reads a.'],
    ['define: { a: facts.f }\nfacts: { f: { tool: g, args: { x: a } } }', 'cannot depend on itself'],
    ['define: { user: 1 }', '"user" already has a meaning'],
    ['define: { in: 1 }', '"in" already has a meaning'],
    ['define: { a: [args.x] }', 'would stay a text'],
    ['define: { n: 1 }\nrules: [{ tools: t, require: n }]', 'its type is number'],
    ['define: { ok: result.json.ok }\nrules: [{ tools: t, require: ok }]', 'ok reads "result"'],
    ['define: { internal: true }\nrules: [{ tools: t, require: internl }]', 'Did you mean "internal"?'],
    ['define: { internal: true }\nrules: [{ tools: t, require: internal() }]', 'not a function'],
  ])('%s', (text, message) => expect(problemsIn(text)).toEqual([expect.stringContaining(message)]));
});

describe('a fact with params', () => {
  const FACT = 'facts: { product: { params: [id], tool: get_product, args: { id: id } } }';
  const policy = requiring('args.items.all(item, facts.product(item.id).stock >= item.count)', FACT);
  const order = (...ids) => ({ items: ids.map((id) => ({ id, count: 1 })) });
  const reading = (read) => ({ fact: ({ source }) => read(source.args.id) });
  const stock = (id) => ({ result: { structuredContent: { stock: id === 'gone' ? 0 : 5 } } });

  test('asks for all items at once, and for each only once', () => {
    const { facts } = judge(policy, 't', order('a', 'b', 'a'));
    expect(facts.map(({ source, params }) => [source.args, params])).toEqual([
      [{ id: 'a' }, ['a']],
      [{ id: 'b' }, ['b']],
    ]);
    expect(outcome(judge(policy, 't', order('a', 'b'), reading(stock)))).toBe('permit');
    expect(outcome(judge(policy, 't', order('a', 'gone'), reading(stock)))).toBe('condition');
  });

  test('is gathered in a map too, and its value can read its parameters', () => {
    const total = requiring(
      'args.ids.map(i, facts.price(i, 2)).sum() == 20',
      'facts: { price: { params: [id, n], resource: "shop://p/{{ id }}", value: result.json.stock * n } }',
    );
    const { facts } = judge(total, 't', { ids: ['a b', 'c'] });
    expect(facts.map(({ source }) => source.resource)).toEqual(['shop://p/a%20b', 'shop://p/c']);
    expect(outcome(judge(total, 't', { ids: ['a', 'c'] }, { fact: () => stock('a') }))).toBe('permit');
  });

  test('is capped before anything is read', () => {
    const ids = Array.from({ length: 101 }, (_, id) => id);
    expect(judge(policy, 't', order(...ids.slice(1))).facts).toHaveLength(100);
    expect(judge(policy, 't', order(...ids)).message).toContain('more than 100 lookups');
  });

  test('guards the keys that it reads in an argument', () => {
    const whole = requiring('facts.f(args.item)', 'facts: { f: { params: item, tool: g, args: { id: item.id } } }');
    expect(outcome(judge(whole, 't', { item: { id: 1, ID: 2 } }))).toBe('arguments');
  });

  test('is read before a later operand is blamed', () => {
    const guarded = requiring('facts.product("a").stock == 0 && args.missing', FACT);
    expect(outcome(judge(guarded, 't'))).toBe('needs');
  });

  test('decides a list', () => {
    const lister = listerOf(requiring('facts.product(user.id).stock > 0', FACT), ['t']);
    const listed = (id) => lister.names(lister.live(situation(reading(() => stock(id)))));
    expect([listed('a'), listed('gone')]).toEqual([['t'], []]);
  });

  test("an upstream's error does not say to try again, and an outage does", () => {
    const refusal = (answer) => judge(policy, 't', order('a'), { fact: () => answer });
    expect(refusal({ result: { isError: true } })).toMatchObject({ reason: 'unavailable' });
    expect(refusal({ result: { isError: true } }).message).not.toMatch(/again/i);
    expect(refusal({ unavailable: 'error -32602', answered: true }).message).not.toMatch(/again/i);
    expect(refusal({ unavailable: 'down' }).message).toMatch(/try again/i);
  });

  test.each([
    ['facts.product.stock > 0', 'facts.product takes 1 argument. Write facts.product(id).'],
    ['facts.product(1, 2)', 'takes 1 argument'],
    ['facts.door(1)', 'facts.door takes no arguments'],
    ['facts.prodcut(1)', 'Unknown fact "facts.prodcut". Did you mean "product"?'],
    ['id == 1', 'Unknown name "id"'],
    ['args.a.distnct() == []', 'Unknown function "distnct". Did you mean "distinct"?'],
    ['len(args.a) == 0', 'Did you mean "size"?'],
    ['args.a.links() == []', 'Write links(string).'],
    ['now > timestamp("2027-01-01", "Mars/Base")', 'a time zone must be'],
    ['args.a.findAll("(") == []', 'missing closing )'],
  ])('%s is a load error', (expression, message) => {
    const facts = 'facts: { door: { tool: d }, product: { params: [id], tool: p, args: { id: id } } }';
    expect(problemsIn(`${facts}\nrules: [{ tools: t, require: '${expression}' }]`)).toEqual([
      expect.stringContaining(message),
    ]);
  });
});

describe('the cost budget', () => {
  const ids = Array.from({ length: 20_000 }, (_, id) => `id-${id}`);
  const args = {
    ids,
    text: 'a'.repeat(200_000),
    map: Object.fromEntries(ids.map((id) => [id, 1])),
    long: parseJson('9'.repeat(390)),
    bomb: [...'bcdefghij'].reduce(
      (text, name, at) => `${text}\n${name}: &${name} [${Array(9).fill(`*${'abcdefghi'[at]}`)}]`,
      'a: &a [x]',
    ),
  };

  test.each([
    'args.ids.all(i, args.ids.exists(s, s == i))',
    'args.ids.all(i, args.ids.exists(s, s == i)) || true',
    'args.ids.all(i, args.ids.all(j, j.missing))',
    'args.ids.all(i, !([i] in args.ids))',
    'args.ids.all(i, size(args.ids + [i]) > 0)',
    'args.ids.all(i, args.text + i != "")',
    'args.ids.all(i, !args.text.contains(i))',
    'args.ids.all(i, args.text.lastIndexOf(i) < 0)',
    'args.ids.all(i, size(args.text.split("a")) > 0)',
    'args.ids.all(i, args.text.upperAscii() != i)',
    'args.ids.all(i, !args.text.matches("[bc]"))',
    'args.ids.all(i, !"x".matches(i))',
    'args.ids.all(i, size(args.text.findAll("a")) > 0)',
    'size(args.text.substring(150000).findAll("a*b|a")) > 0',
    'args.ids.all(i, size(args.map.put(i, 2)) > 0)',
    'args.ids.all(i, size(args.ids.distinct()) > 0)',
    'args.ids.all(i, size(texts(args)) > 0)',
    'args.ids.all(i, args.long / (args.long - 1) > 0)',
    'args.ids.all(i, size(secrets(args.text + i) + links(args.text + i)) == 0)',
    'args.ids.all(i, yaml(args.text + i) != "")',
    'args.ids.join(args.text) != ""',
    'size(texts(yaml(args.bomb))) > 0',
    'size(args.ids.map(i, args.ids).flatten()) > 0',
  ])('refuses %s', (expression) => {
    const refusal = judge(requiring(expression), 't', args);
    expect(refusal).toMatchObject({ reason: 'policy_error', message: expect.stringContaining('cost budget') });
  });

  test('covers storing a value that holds a large part many times', () => {
    const policy = load(
      `${ALLOW}state: { all: [] }\neffects: [{ before: t, set: { all: "args.ids.map(i, args.text)" } }]`,
    );
    expect(applyEffects(planFor(policy, tool('t')), 'before', situation(), args).detail).toContain('cost budget');
  });

  test.each([
    'args.ids.all(i, i in args.ids)',
    'args.ids.all(i, i in args.map && i.matches("^id-[0-9]+$"))',
    'args.ids.last(20).all(i, args.ids.exists(s, s == i))',
    'size(args.ids.distinct()) == size(args.ids)',
    'texts(args).all(t, size(secrets(t)) == 0)',
  ])('leaves room for %s', (expression) => expect(outcome(judge(requiring(expression), 't', args))).toBe('permit'));

  test('stops a hopeless loop early, but neither a search nor a loop that is only slow at first', () => {
    const counted = (expression: string, items: string[]) => {
      const policy = requiring(expression);
      const scope = new Scope(policy, situation(), { args: { ids, items } });
      const [check] = planFor(policy, tool('t')).laterChecks;
      const seen = new Set();
      const watched = new Proxy(items, { get: (list, key) => seen.add(key) && list[key] });
      scope.set('args', { ids, items: watched });
      return { reason: judgeCheck(check, scope)?.reason, seen: seen.size };
    };
    const [first, last] = [ids[0], ids.at(-1)];
    const lookUp = 'args.ids.exists(s, s == i)';

    const hopeless = counted(`args.items.all(i, ${lookUp})`, Array(5000).fill(last));
    expect(hopeless.reason).toBe('policy_error');
    expect(hopeless.seen).toBeLessThan(30);
    const slowAtFirst = [...Array(100).fill(last), ...Array(400).fill(first)];
    expect(counted(`args.items.all(i, ${lookUp})`, slowAtFirst).reason).toBeUndefined();
    const oneCostlyItem = `args.items.all(i, i != "all" || args.ids.last(40).all(i, ${lookUp}))`;
    expect(counted(oneCostlyItem, ['all', ...Array(5000).fill(first)]).reason).toBeUndefined();
    const foundEarly = [...Array(100).fill('absent'), ...Array(5000).fill(first)];
    expect(counted(`args.items.exists(i, ${lookUp})`, foundEarly).reason).toBeUndefined();
  });

  test('grows with the input, for reading it', () => {
    const policy = requiring('size(secrets(args.text)) == 0 && !args.text.matches("(?i)drop table")');
    expect(outcome(judge(policy, 't', { text: 'Some words. '.repeat(200_000) }))).toBe('permit');
  });

  test('cannot be used up to slip past the guard of a conversation that was left', () => {
    const guard = 'args.ids.last(120).all(i, args.ids.exists(s, s == i)) && !state.tainted';
    const memory = { left: [{ state: { tainted: true } }] };
    expect(judge(requiring(guard, 'state: { tainted: false }'), 't', args, { memory }).kind).toBe('refusal');
  });

  test('is shared by the rules of a call, but not with a rule that is only tried out', () => {
    const rules = (enforce) => `${ALLOW}define: { slow: "args.ids.last(120).all(i, args.ids.exists(s, s == i))" }
rules:
  - { tools: t, require: "args.ids.last(120).all(i, args.ids.exists(s, s == i)) && slow", enforce: ${enforce} }
  - { tools: t, require: slow }`;
    const run = (enforce) => decide(planFor(load(rules(enforce)), tool('t')), situation(), args);
    expect(outcome(run(true))).toBe('policy_error');
    expect(run(false)).toMatchObject({ kind: 'permit', waived: [{ reason: 'policy_error' }] });
  });
});
