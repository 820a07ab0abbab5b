import { describe, expect, test, vi } from 'vitest';
import { startReceiver } from './receiver.ts';
import { decision, startTelemetry } from './support.ts';

const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736';
const PARENT = '00f067aa0ba902b7';
const traceparent = `00-${TRACE}-${PARENT}-01`;

describe('with no exporter', () => {
  test("the caller's context passes on", async () => {
    const { startSpan } = (await startTelemetry()).telemetry;
    expect(startSpan('tools/call', traceparent, 'a=1')).toMatchObject({
      traceId: TRACE,
      carrier: { traceparent, tracestate: 'a=1' },
    });
    expect(startSpan('tools/call', traceparent, 'a=1\r\nx: y').carrier).toEqual({ traceparent });
    expect(startSpan('tools/call', `01-${TRACE}-${PARENT}-01-more`, 5).carrier).toEqual({ traceparent });
  });

  test.each([
    undefined,
    { traceparent },
    traceparent.toUpperCase(),
    `${traceparent}\n`,
    `${traceparent}-more`,
    `ff-${TRACE}-${PARENT}-01`,
    `00-${'0'.repeat(32)}-${PARENT}-01`,
    `00-${TRACE}-${'0'.repeat(16)}-01`,
  ])('%j is no trace', async (invalid) => {
    expect((await startTelemetry()).telemetry.startSpan('tools/call', invalid, 'a=1')).toBeUndefined();
  });
});

describe('over OTLP', () => {
  test("a span is the caller's child and the upstream's parent", async () => {
    const { endpoint, spans } = await startReceiver();
    const { telemetry } = await startTelemetry({ tracing: { endpoint, headers: { 'x-key': 'k' } } });
    const span = telemetry.startSpan('tools/call', traceparent, 'a=1');
    span.end(decision({ result: 'unknown', args: { card: 'planted' } }));
    await expect.poll(() => spans).toHaveLength(1);
    expect(spans[0]).toMatchObject({
      path: '/v1/traces',
      headers: { 'x-key': 'k' },
      resource: { 'service.name': 'toolgate' },
      name: 'tools/call search',
      traceId: TRACE,
      parentSpanId: PARENT,
      status: { code: 2 },
      attributes: { 'toolgate.decision': 'd1', 'gen_ai.tool.name': 'search', 'toolgate.outcome': 'allowed' },
    });
    expect(span.carrier).toEqual({ traceparent: `00-${TRACE}-${spans[0].spanId}-01`, tracestate: 'a=1' });
    expect(JSON.stringify(spans)).not.toContain('planted');
  });

  test('a call with no context starts a trace, which closing flushes', async () => {
    const { endpoint, spans } = await startReceiver();
    const { telemetry } = await startTelemetry({ tracing: { endpoint: `${endpoint}/custom` } });
    const span = telemetry.startSpan('tools/call', 'nonsense', undefined);
    span.end(decision({ tool: 'invented', known: false, outcome: 'refused', reason: 'unknown_tool' }));
    await telemetry.close();
    expect(spans).toMatchObject([{ path: '/custom', name: 'tools/call', traceId: span.traceId, status: { code: 0 } }]);
    expect(JSON.stringify(spans)).not.toContain('invented');
  });

  test("sampleRatio yields to the caller's choice", async () => {
    const { endpoint, spans } = await startReceiver();
    const { telemetry } = await startTelemetry({ tracing: { endpoint, sampleRatio: 0 } });
    for (const [id, parent] of Object.entries({ none: undefined, off: `00-${TRACE}-${PARENT}-00`, on: traceparent })) {
      telemetry.startSpan('tools/call', parent, undefined).end(decision({ id }));
    }
    await telemetry.close();
    expect(spans.map(({ attributes }) => attributes['toolgate.decision'])).toEqual(['on']);
  });

  test('a receiver that refuses is logged, and closing still succeeds', async () => {
    const { endpoint } = await startReceiver(401);
    const { telemetry } = await startTelemetry({ tracing: { endpoint } });
    const warnings = vi.spyOn(telemetry.log, 'warn');
    telemetry.startSpan('tools/call', undefined, undefined).end(decision());
    await telemetry.close();
    expect(warnings.mock.calls).toEqual([[{ error: 'Unauthorized' }, 'Traces cannot be exported.']]);
  });
});
