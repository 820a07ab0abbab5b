import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseJson, stringifyJson } from '../../src/mcp/json.ts';
import { applyEffects, editMemory, planFor, readMemory } from '../../src/policy/index.ts';
import { converse, load, outcome, situation, tool } from './support.ts';

const withEffects = (...effects) =>
  load(`
allow: { tools: "*" }
steps: { one: {}, two: {} }
state: { a: 1, b: 2, text: "", any: null }
userState: { any: null }
rules:
  - { tools: same, require: state.any == args.value }
  - { tools: fresh, require: 'now - userState.any.at[0] < userState.any.ttl' }
effects:\n${effects.map((effect) => `  - { ${effect} }`).join('\n')}`);

const after = (policy, memory = {}, args = {}, result = {}) =>
  applyEffects(planFor(policy, tool('t')), 'after', situation({ memory }), args, result);

test('a group reads the state as it was, and the later write wins', () => {
  const policy = withEffects(
    'after: t, step: one, set: { a: state.b, b: 9 }',
    'after: t, step: two, set: { state.b: state.a }',
  );
  expect(after(policy).memory).toEqual({ step: 'two', state: { a: 2, b: 1 } });
});

test('a group applies all together or not at all', () => {
  const chat = converse(withEffects('before: t, set: { b: 5 }', 'after: t, step: two', 'after: t, set: { a: args.n }'));
  expect(chat.call('t', { n: 'hunter2' })).toMatchObject({
    reason: 'policy_error',
    detail: 'args.n (line 12): state.a holds a number, not a string',
  });
  expect(chat.memory).toEqual({ state: { b: 5 } });
});

test('when reads the result: its structured content, or else its first text', () => {
  const policy = withEffects('after: t, when: result.json.ok, step: two');
  const text = (text) => ({ content: [{ type: 'text', text }] });
  expect(after(policy, {}, {}, { ...text('{"ok": false}'), structuredContent: { ok: true } }).memory).toEqual({
    step: 'two',
  });
  expect(after(policy, {}, {}, text('{"ok": true}')).memory).toEqual({ step: 'two' });
  expect(after(policy, {}, {}, text('{"ok": false}')).memory).toEqual({});
  expect(outcome(after(policy, {}, {}, { ...text('Fine'), json: { ok: true } }))).toBe('policy_error');
});

test('what no effect changed is the same object', () => {
  const memory = { step: 'two', state: { a: 1 }, userState: { any: [1] } };
  expect(after(withEffects('after: t, step: two, set: { a: 1, userState.any: "[1]" }'), memory).memory).toBe(memory);
  expect(after(withEffects('after: t, set: { a: 2 }'), memory).memory.userState).toBe(memory.userState);
  expect(memory.state).toEqual({ a: 1 });
});

describe('stored values', () => {
  const remembering = withEffects('after: t, set: { any: args.value }');

  test('timestamps and durations come back, inside maps and lists too', () => {
    const chat = converse(withEffects(`after: t, set: { userState.any: '{"at": [now], "ttl": duration("15m")}' }`));
    chat.call('t');
    chat.now += 15 * 60_000 - 1;
    expect(outcome(chat.call('fresh'))).toBe('permit');
    chat.now += 1;
    expect(outcome(chat.call('fresh'))).toBe('condition');
  });

  test('any JSON comes back as it was, and cannot pass for a timestamp', () => {
    const key = fc.constantFrom('$time', '$$time', '$number', '$duration', 'constructor', '__proto__', 'a');
    const { json } = fc.letrec((tie) => ({
      json: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom('1', '"1"', 'null', 'true', '0.5', '9007199254740993'),
        fc.array(tie('json'), { maxLength: 2 }).map((items) => `[${items}]`),
        fc
          .array(fc.tuple(key, tie('json')), { maxLength: 3 })
          .map((entries) => `{${entries.map(([name, item]) => `"${name}":${item}`)}}`),
      ),
    }));
    const survives = (text) => {
      const [chat, value] = [converse(remembering), parseJson(text)];
      chat.call('t', { value });
      expect(stringifyJson(readMemory(remembering, chat.memory).state.any)).toBe(stringifyJson(value));
      expect(outcome(chat.call('same', { value }))).toBe('permit');
    };
    fc.assert(fc.property(json, survives), { seed: 1, numRuns: 300 });
  });

  test('one whose declared type has changed reads as its initial value', () => {
    expect(readMemory(remembering, { step: 'gone', state: { a: 'text', b: 7, old: 1 } })).toEqual({
      step: 'one',
      state: { a: 1, b: 7, text: '', any: null },
      userState: { any: null },
    });
  });
});

describe("an operator's edit", () => {
  const policy = withEffects(`after: t, set: { any: '[now, duration("1m")]' }`);

  test('writes back what was read without changing its types', () => {
    const { memory } = after(policy);
    const read = readMemory(policy, memory);
    expect(read.state.any).toEqual(['2030-01-31T12:00:00.000Z', '60s']);
    expect(editMemory(policy, memory, read).state.any).toEqual(memory.state.any);
  });

  test('takes RFC 3339 for a timestamp, unless the variable is a text', () => {
    const time = '2030-01-31T12:00:00Z';
    const { state } = readMemory(policy, editMemory(policy, {}, { state: { any: time, text: time } }));
    expect(state).toMatchObject({ any: '2030-01-31T12:00:00.000Z', text: time });
  });

  test.each([
    [{ step: 'tow' }, 'Unknown step "tow"'],
    [{ userState: { anz: 1 } }, 'Did you mean "any"?'],
    [{ state: { a: 'x' } }, 'state.a holds a number, not a string'],
  ])('%j is refused', (edit, message) => {
    expect(() => editMemory(policy, {}, edit)).toThrow(message);
  });
});
