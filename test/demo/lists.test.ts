import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectLegacy, connectModern, reasonOf } from '../support/clients.ts';
import { namesOf, POLICY, startGiftGenius } from './giftgenius.ts';

const SHOPPING = ['search_products', 'get_product_details', 'add_to_cart'];
const STEP_TOOLS = {
  interview: ['save_preference', 'finish_interview'],
  browsing: [...SHOPPING, 'begin_checkout'],
  checkout: SHOPPING,
};
const WAY_TO = { interview: [], browsing: ['finish_interview'], checkout: ['finish_interview', 'begin_checkout'] };
const USER_TOOLS = [...STEP_TOOLS.interview, ...STEP_TOOLS.browsing, 'checkout', 'open_door'];

const SITUATIONS = Object.keys(STEP_TOOLS).flatMap((step) =>
  ['user', 'admin'].flatMap((role) =>
    ['empty', 'full'].flatMap((cart) => ['closed', 'open'].map((door) => ({ step, role, cart, door }))),
  ),
);

const callableIn = ({ step, role, cart, door }) =>
  [
    ...STEP_TOOLS[step],
    ...(step === 'checkout' && cart === 'full' ? ['checkout'] : []),
    ...(role === 'admin' ? ['reindex_catalog'] : []),
    ...(door === 'closed' ? ['open_door'] : []),
  ].sort();

const everCallableBy = (role) => [...USER_TOOLS, ...(role === 'admin' ? ['reindex_catalog'] : [])].sort();

async function connectSdk2In2025(url, { token }) {
  const client = new Client({ name: 'test', version: '1' });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return client;
}

// No call leads to an interview with a full cart, so that situation needs conversations that start with one.
let usual: Awaited<ReturnType<typeof startGiftGenius>>;
let startingFull: typeof usual;
beforeAll(async () => {
  usual = await startGiftGenius();
  startingFull = await startGiftGenius(POLICY.replace('cartItems: 0', 'cartItems: 1'));
});
afterAll(() => Promise.all([usual.close(), startingFull.close()]));

async function clientIn({ step, role, cart, door }, connect) {
  const demo = step === 'interview' && cart === 'full' ? startingFull : usual;
  await demo.setDoor(door);
  const client = await connect(demo.url, { token: await demo.newUser(role) });
  onTestFinished(() => client.close());
  for (const name of WAY_TO[step]) await client.callTool({ name });
  if (demo === usual && cart === 'full') await client.callTool({ name: 'add_to_cart', arguments: { id: 'mug' } });
  return client;
}

describe.each([
  ['SDK 1', connectLegacy],
  ['SDK 2 in the 2025 era', connectSdk2In2025],
])('%s lists what can be called now', (_name, connect) => {
  test.each(SITUATIONS)('$step, $role, cart $cart, door $door', async (situation) => {
    const client = await clientIn(situation, connect);
    expect(namesOf(await client.listTools())).toEqual(callableIn(situation));
  });
});

describe('SDK 2 in the 2026 era lists all that the role could call, and is refused the rest for now', () => {
  test.each(SITUATIONS)('$step, $role, cart $cart, door $door', async (situation) => {
    const client = await clientIn(situation, connectModern);
    const [listed, callable] = [namesOf(await client.listTools()), callableIn(situation)];
    expect(listed).toEqual(everCallableBy(situation.role));

    const heldBack = listed.filter((name) => !callable.includes(name));
    expect(heldBack).not.toEqual([]);
    for (const name of heldBack) {
      const refusal = await client.callTool({ name });
      expect(reasonOf(refusal)).toMatch(/^(step|condition)$/);
      expect(refusal._meta['toolgate/state'].tools.toSorted()).toEqual(callable);
    }
  });
});

test('a client hears that its list changed before it gets the result that changed it', async () => {
  const client = await clientIn({ step: 'interview', role: 'user', cart: 'empty', door: 'closed' }, connectLegacy);
  const events = [];
  client.setNotificationHandler(ToolListChangedNotificationSchema, () => events.push('list_changed'));
  await client.listTools();
  await client.callTool({ name: 'finish_interview' });
  events.push('result');
  expect(events).toEqual(['list_changed', 'result']);
});
