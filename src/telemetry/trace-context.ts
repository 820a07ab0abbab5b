import type { Telemetry } from './types.ts';

/** Only a version after 00 may add fields. Neither id may be all zeros. */
const TRACEPARENT = /^(?!ff|00.{53}.)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(?:-|$)/;
const TRACESTATE = /^[\t -~]{1,512}$/;

/** A place in a trace, as W3C Trace Context has it. */
export interface TraceContext {
  traceId: string;
  spanId: string;
  traceFlags: number;
  tracestate?: string;
}

export type Tracing = Pick<Telemetry, 'startSpan' | 'close'>;

/** What a caller sent, if it is valid and so safe to put in a header. */
export function readTraceContext(traceparent: unknown, tracestate: unknown): TraceContext | undefined {
  if (typeof traceparent !== 'string') return undefined;
  const [, traceId, spanId, flags] = TRACEPARENT.exec(traceparent) ?? [];
  if (!traceId || !spanId || !flags) return undefined;
  const state = typeof tracestate === 'string' && TRACESTATE.test(tracestate) ? tracestate : undefined;
  return { traceId, spanId, traceFlags: Number.parseInt(flags, 16), tracestate: state };
}

export function carrierOf({ traceId, spanId, traceFlags, tracestate }: TraceContext): Record<string, string> {
  const traceparent = `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}`;
  return tracestate ? { traceparent, tracestate } : { traceparent };
}

/** Records nothing, and keeps the caller's trace unbroken. */
export const passThrough: Tracing = {
  startSpan(_method, traceparent, tracestate) {
    const caller = readTraceContext(traceparent, tracestate);
    return caller && { traceId: caller.traceId, carrier: carrierOf(caller), end() {} };
  },
  async close() {},
};
