import fc from 'fast-check';
import { expect, test } from 'vitest';
import { entriesOf, toolsOf } from '../../src/authoring/analysis/catalog.ts';
import { explore, hopFrom } from '../../src/authoring/analysis/explore.ts';
import { diffPolicies } from '../../src/authoring/diff/index.ts';
import { buildTable } from '../../src/authoring/table.ts';
import { World } from '../../src/authoring/world.ts';
import { createLister, currentStep } from '../../src/policy/index.ts';
import { compile, offered } from './support.ts';

const NAMES = ['a', 'b', 'c', 'd'];
const TOOLS = offered(...NAMES);
const OPTIONS = { seed: 6, numRuns: 150 };

const tools = fc.subarray(NAMES, { minLength: 1 });
const step = fc.constantFrom('one', 'two', 'three');
const roles = fc.subarray(['admin', 'staff']);
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const atom = fc.constantFrom(
  ...['state.on', '!state.on', 'state.n > 1', 'userState.mark', '!userState.mark', 'facts.open', 'args.flag'],
  ...['step == "two"', '"admin" in user.roles', 'tool.name != "a"', 'user.id == "u"'],
);
const condition = fc.oneof(
  atom,
  fc.tuple(atom, fc.constantFrom('&&', '||'), atom).map((parts) => parts.join(' ')),
);
const set = fc.constantFrom(
  { on: true },
  { on: '!state.on' },
  { n: 'state.n + 1' },
  { 'userState.mark': true },
  { on: 'args.flag' },
);
const rule = fc.oneof(
  fc.record({ tools, when: maybe(condition), require: condition }),
  fc.record({ tools, when: maybe(condition), roles: fc.constantFrom('admin', 'staff') }),
);
const effect = fc
  .record({ phase: fc.constantFrom('before', 'after'), tools, when: maybe(condition), step: maybe(step), set })
  .map(({ phase, tools, ...rest }) => ({ [phase]: tools, ...rest }));
const policies = fc
  .record({
    allow: fc.array(fc.record({ tools, roles: maybe(fc.constant('staff')) }), { maxLength: 1 }),
    steps: fc.record({ one: fc.record({ tools }), two: fc.record({ tools }), three: fc.record({ tools }) }),
    rules: fc.array(rule, { maxLength: 3 }),
    effects: fc.array(effect, { maxLength: 4 }),
  })
  .map((parts) => {
    const declared = { state: { on: false, n: 0 }, userState: { mark: false }, facts: { open: { tool: 'a' } } };
    return compile(JSON.stringify({ upstreams: 'shop', ...declared, ...parts }));
  });
const calls = fc.array(
  fc.record({ index: fc.nat(3), flag: maybe(fc.boolean()), open: fc.boolean(), isError: fc.boolean() }),
  { minLength: 10, maxLength: 25 },
);

const worldOf = (policy, roles) => new World(policy, { id: 'u', roles, scopes: [], claims: {} }, 0);

/** Makes the calls, and yields each with the step in which it was made. */
function* play(world, entries, history) {
  for (const { index, flag, open, isError } of history) {
    world.facts.set('open', { value: open });
    const step = currentStep(world.policy, world.memory);
    const args = flag === undefined ? {} : { flag };
    const { obstacle } = world.attempt(entries[index].plan, { args, result: { isError } });
    yield { entry: entries[index], step, forwarded: !obstacle, succeeded: !obstacle && !isError };
  }
}

test('the search finds every call that a real conversation makes', () => {
  const property = fc.property(policies, roles, fc.boolean(), calls, (policy, roles, anyRoles, history) => {
    const entries = entriesOf(policy, toolsOf(policy, TOOLS));
    const positions = explore(policy, entries, anyRoles ? 'any' : roles, [entries[0]]);
    let passed = false;
    for (const { entry, step, forwarded, succeeded } of play(worldOf(policy, roles), entries, history)) {
      const here = positions.filter((position) => position.passed === passed && position.knowledge.step === step);
      if (forwarded) expect(here.some((position) => hopFrom(position, entry))).toBe(true);
      passed ||= succeeded && entry === entries[0];
    }
  });
  fc.assert(property, OPTIONS);
});

test("what the table calls visible or hidden is so in the gateway's live list", () => {
  const property = fc.property(policies, roles, calls, (policy, roles, history) => {
    const entries = entriesOf(policy, toolsOf(policy, TOOLS));
    const lister = createLister(
      policy,
      entries.map(({ plan }) => plan),
    );
    const [{ rows }, world] = [buildTable(policy, TOOLS, [roles]), worldOf(policy, roles)];
    for (const _ of play(world, entries, history)) {
      const { step, visible } = lister.live(world.situation);
      for (const [index, { status }] of rows.find((row) => row.step === step).tools.entries()) {
        if (status !== 'conditional') expect(visible.includes(index)).toBe(status === 'visible');
      }
    }
  });
  fc.assert(property, OPTIONS);
});

test('a diff names every tool whose call is decided differently', () => {
  const property = fc.property(policies, policies, roles, step, (old, next, roles, step) => {
    const versions = [old, next].map((policy) => [{ policy, offered: TOOLS }]);
    expect(diffPolicies(versions[0], versions[0])).toEqual([]);
    const changed = diffPolicies(...versions).flatMap(({ access }) => access);
    for (const [index, name] of NAMES.entries()) {
      const [before, after] = [old, next].map((policy) => {
        const world = worldOf(policy, roles);
        world.memory = { step };
        world.facts.set('open', { value: true });
        const { plan } = entriesOf(policy, toolsOf(policy, TOOLS))[index];
        return world.attempt(plan, { args: { flag: true }, result: {} }).permit !== undefined;
      });
      const isNamed = changed.some((change) => change.name === name && (change.steps?.includes(step) ?? true));
      if (before !== after) expect(isNamed).toBe(true);
    }
  });
  fc.assert(property, OPTIONS);
});
