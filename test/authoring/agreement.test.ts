import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { entriesOf, toolsOf } from '../../src/authoring/analysis/catalog.ts';
import { World } from '../../src/authoring/world.ts';
import { rawClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { mock, tool } from '../upstream/support/mock.ts';
import { compile } from './support.ts';

const NAMES = ['add', 'next', 'pay', 'mark', 'send'];
const POLICY = `upstreams: shop
state: { count: 0 }
userState: { marks: 0 }
allow: { tools: [add, mark, send] }
steps: { a: { tools: next }, b: { tools: pay } }
rules:
  - { id: adds, tools: add, limit: { calls: 7, by: conversation } }
  - { id: budget, tools: pay, limit: { sum: args.n, max: 9 } }
  - { id: shared, tools: [pay, send], limit: { successes: 4, by: args.n } }
  - { tools: pay, require: state.count > 1 }
  - { tools: send, require: userState.marks % 2 == 0 }
effects:
  - { after: add, set: { count: state.count + args.n } }
  - { after: next, step: b }
  - { after: pay, step: a, set: { count: state.count - 1 } }
  - { before: mark, set: { userState.marks: userState.marks + 1 } }
`;

test('the world of policy tests answers as the gateway does', async () => {
  const upstream = await mock({
    'tools/list': () => ({ tools: NAMES.map((name) => tool(name)) }),
    'tools/call': ({ params }) => ({ content: [], isError: params.arguments.fails }),
  });
  const gateway = await startGateway({ policy: POLICY, upstreams: { shop: upstream.url } });
  onTestFinished(gateway.close);
  const clients = await Promise.all(
    ['u0', 'u1'].map(async (id) => rawClient('2026', gateway.url, { token: await gateway.token(id) })),
  );
  const policy = compile(POLICY);
  const entries = entriesOf(policy, toolsOf(policy));
  const world = new World(policy, { id: 'u0', roles: [], scopes: [], claims: {} }, 0);

  const call = fc.record({
    user: fc.nat(1),
    conversation: fc.constantFrom('one', 'two'),
    name: fc.constantFrom(...NAMES),
    args: fc.record({ n: fc.integer({ min: 1, max: 4 }), fails: fc.constantFrom(false, false, true) }),
  });
  const [real, simulated] = [[], []];
  for (const { user, conversation, name, args } of fc.sample(call, { seed: 6, numRuns: 250, unbiased: true })) {
    const { result } = await clients[user].call(name, args, { 'toolgate/conversation': conversation });
    real.push(result._meta?.['toolgate/refusal']?.reason);
    Object.assign(world, { user: { ...world.user, id: `u${user}` }, conversation });
    const { plan } = entries.find(({ label }) => label === name);
    simulated.push(world.attempt(plan, { args, result: { isError: args.fails } }).obstacle?.reason);
  }
  expect(simulated).toEqual(real);
  expect(new Set(real)).toEqual(new Set([undefined, 'step', 'condition', 'limit']));
});
