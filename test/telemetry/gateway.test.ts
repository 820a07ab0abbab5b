import { describe, expect, test } from 'vitest';
import { run } from '../config/running.ts';
import { ERAS, post } from '../support/clients.ts';
import { startReceiver } from './receiver.ts';

const POLICY = `upstreams: [shop]
steps:
  browsing: { tools: search }
  paying: { tools: pay }
rules:
  - { id: small, tools: pay, require: args.amount < 100 }
effects:
  - { after: search, step: paying }
`;
const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736';
const traceparent = `00-${TRACE}-00f067aa0ba902b7-01`;

describe.each(ERAS)('a client of %s', (era) => {
  test('has each decision audited and counted', async () => {
    const { gateway, client, token, metric } = await run(POLICY, {}, era);
    const meta = { 'toolgate/conversation': 'chat-1' };
    await client.tools();
    await client.call('pay', { amount: 5 }, meta);
    await client.call('invented', {}, meta);
    await client.call('search', { query: 'planted' }, meta);
    const refusal = await client.call('pay', { amount: 500, card: 'planted' }, meta);
    await client.request('invented/method');
    await client.request('prompts/get', { name: 'invented' });
    await client.request('resources/read', { uri: 'docs://invented' });
    await post(gateway.url, {});

    const calls = () => gateway.audit().filter(({ method }) => method === 'tools/call');
    await expect.poll(calls).toMatchObject([
      { tool: 'pay', step: 'browsing', outcome: 'refused', reason: 'step' },
      { tool: 'invented', outcome: 'refused', reason: 'unknown_tool' },
      { tool: 'search', step: 'browsing', nextStep: 'paying', result: 'ok', upstreamMs: expect.any(Number) },
      {
        id: refusal.result._meta['toolgate/refusal'].decision,
        policy: 'test',
        revision: /revision="(\w+)"/.exec(await gateway.metrics())[1],
        user: 'ada',
        issuer: gateway.settings.auth.issuer,
        conversation: 'chat-1',
        conversationSource: 'client',
        client: 'test',
        upstream: 'shop',
        reason: 'condition',
        rule: 'small',
        line: 6,
        durationMs: expect.any(Number),
      },
    ]);
    for (const secret of ['planted', token]) expect(JSON.stringify(gateway.audit())).not.toContain(secret);

    expect(await gateway.metrics()).not.toMatch(/invented|planted|chat-1/);
    expect(await metric('toolgate_decisions_total', { tool: 'pay', step: 'paying', reason: 'condition' })).toBe(1);
    expect(await metric('toolgate_phantom_calls_total')).toBe(2);
    expect(await metric('toolgate_transitions_total', { from: 'browsing', to: 'paying' })).toBe(1);
    expect(await metric('toolgate_tools_hidden_total')).toBe(era === '2025' ? 2 : 1);
    expect(await metric('toolgate_upstream_duration_seconds_count', { upstream: 'shop', result: 'ok' })).toBe(1);
    expect(await metric('toolgate_rejected_requests_total', { cause: 'token' })).toBe(1);
    expect([await metric('toolgate_upstream_up'), await metric('toolgate_store_up')]).toEqual([1, 1]);
  });

  test.each([
    ['a header', {}, { traceparent, tracestate: 'a=1' }],
    ['_meta', { traceparent, tracestate: 'a=1' }, {}],
  ])('has its trace, sent in %s, continued to the upstream', async (_, _meta, headers) => {
    const { endpoint, spans } = await startReceiver();
    const { gateway, client, shop } = await run(POLICY, { tracing: { endpoint } }, era);
    await client.request('tools/call', { name: 'search', _meta }, headers);
    await expect.poll(gateway.audit).toMatchObject([{ traceId: TRACE }]);
    await gateway.close();

    expect(spans).toMatchObject([{ name: 'tools/call search', traceId: TRACE, parentSpanId: '00f067aa0ba902b7' }]);
    const carrier = { traceparent: `00-${TRACE}-${spans[0].spanId}-01`, tracestate: 'a=1' };
    expect(shop.calls).toMatchObject([{ _meta: carrier, headers: carrier }]);
  });
});

test("without tracing, the caller's context reaches the upstream as it is", async () => {
  const { client, shop } = await run(POLICY);
  await client.request('tools/call', { name: 'search' }, { traceparent });
  expect(shop.calls).toMatchObject([{ _meta: { traceparent }, headers: { traceparent } }]);
});
