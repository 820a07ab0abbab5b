import { expect } from 'vitest';
import { applyEffects, compilePolicy, createLister, decide, planFor } from '../../src/policy/index.ts';
import { formatProblem } from '../../src/yaml/problem.ts';

export const NOW = Date.UTC(2030, 0, 31, 12);

/** Compiles a policy over the upstreams `shop` and `home`. */
export function load(text) {
  const { policy, problems } = compilePolicy(
    /^upstreams:/m.test(text) ? text : `${text}\nupstreams: [shop, home]`,
    'test.yaml',
  );
  expect(problems.map(formatProblem)).toEqual([]);
  return policy;
}

export const user = (fields = {}) => ({ id: 'ann', roles: [], scopes: [], claims: {}, ...fields });

export const tool = (name, fields = {}) => ({ kind: 'tool', name, upstream: 'shop', ...fields });

/** `facts` holds readings by the fact's name. */
export const situation = ({ facts = {}, ...fields } = {}) => ({
  user: user(),
  conversation: { id: 'chat', source: 'client' },
  memory: {},
  now: NOW,
  fact: ({ name }) => facts[name],
  ...fields,
});

const planOf = (policy, target) => planFor(policy, typeof target === 'string' ? tool(target) : target);

export const judge = (policy, target, args = {}, fields = {}) =>
  decide(planOf(policy, target), situation(fields), args);

export const outcome = (decision) => decision.reason ?? decision.kind;

/** A conversation whose memory goes through JSON after each call, as it does in a store. */
export function converse(policy, fields = {}) {
  const chat = {
    memory: {},
    now: NOW,
    situation: () => situation({ ...fields, memory: chat.memory, now: chat.now }),
    /** `json` is what the tool answers. */
    call(target, args = {}, json = {}) {
      const plan = planOf(policy, target);
      const decision = decide(plan, chat.situation(), args);
      if (decision.kind !== 'permit') return decision;
      for (const phase of ['before', 'after']) {
        const effects = applyEffects(plan, phase, chat.situation(), decision.args, { structuredContent: json });
        if (effects.kind !== 'applied') return effects;
        chat.memory = JSON.parse(JSON.stringify(effects.memory));
      }
      return decision;
    },
  };
  return chat;
}

/** A lister over tools, with `names` to read its listings. */
export function listerOf(policy, tools) {
  const plans = tools.map((target) => planOf(policy, target));
  return { ...createLister(policy, plans), plans, names: ({ visible }) => visible.map((at) => plans[at].target.name) };
}
