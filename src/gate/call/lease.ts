import { amend, type ConversationRecord } from '../conversation/memory.ts';
import type { Endpoint } from '../endpoint.ts';
import type { Call } from './call.ts';

const LEASE_MS = 9000;
const RENEW_MS = 2500;

export const isLeased = ({ lease }: ConversationRecord): boolean => lease !== undefined && lease.until > Date.now();

export const holdsLease = (call: Call, record: ConversationRecord): boolean => record.lease?.call === call.audit.id;

/** Whether an earlier call of this tool ended in an unknown way. No other call may hold the lease. */
export function isUnsettled(call: Call, record: ConversationRecord): boolean {
  const tool = riskyTool(call);
  return tool !== undefined && unsettledTools(call.visit.endpoint, record).some((entry) => entry.tool === tool);
}

/** The changes that take the lease, once any other has lapsed. */
export const beginLease = (call: Call, record: ConversationRecord): Partial<ConversationRecord> => ({
  lease: { call: call.audit.id, tool: riskyTool(call), until: Date.now() + LEASE_MS },
  unsettled: orNone(unsettledTools(call.visit.endpoint, record)),
});

/** The changes that give the lease up. */
export function endLease(
  call: Call,
  record: ConversationRecord,
  how: 'settled' | 'unsettled',
): Partial<ConversationRecord> {
  const lease = how === 'unsettled' && record.lease ? { ...record.lease, until: Date.now() } : undefined;
  return {
    lease: undefined,
    finished: call.audit.id,
    unsettled: orNone(unsettledTools(call.visit.endpoint, { ...record, lease })),
  };
}

/** Gives the lease up with no effects. If the store is down, the lease lapses by itself. */
export const releaseLease = (call: Call, how: 'settled' | 'unsettled'): Promise<unknown> =>
  amendHeld(call, (record) => endLease(call, record, how));

/** Renews the lease until the returned function is called. */
export function keepLease(call: Call): () => void {
  const renew = ({ lease }: ConversationRecord): Partial<ConversationRecord> => ({
    lease: lease && { ...lease, until: Date.now() + LEASE_MS },
  });
  const timer = setInterval(() => void amendHeld(call, renew), RENEW_MS);
  return () => clearInterval(timer);
}

function amendHeld(call: Call, changes: (record: ConversationRecord) => Partial<ConversationRecord>): Promise<unknown> {
  const { endpoint, place } = call.visit;
  return amend(endpoint, place, (record) =>
    record && holdsLease(call, record) ? { ...record, ...changes(record) } : record,
  ).catch((error: unknown) => endpoint.services.telemetry.log.warn({ err: error }, 'a lease could not be written'));
}

/** A lease that nobody gave up stands for a call whose outcome is unknown. */
export function unsettledTools(
  endpoint: Endpoint,
  { unsettled = [], lease }: ConversationRecord,
): { tool: string; until: number }[] {
  const { unsettledFor } = endpoint.services.limits;
  const lapsed = lease?.tool === undefined ? [] : [{ tool: lease.tool, until: lease.until + unsettledFor }];
  return [...unsettled, ...lapsed].filter(({ until }) => until > Date.now());
}

/** The tool's name, unless calling it twice is harmless. An action does nothing but its effects. */
function riskyTool({ tool, upstream }: Call): string | undefined {
  const { readOnlyHint, idempotentHint } = tool?.own.annotations ?? {};
  return tool && upstream && readOnlyHint !== true && idempotentHint !== true
    ? `${upstream.name}/${tool.own.name}`
    : undefined;
}

const orNone = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);
