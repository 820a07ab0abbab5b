import { amend, type ConversationRecord } from '../conversation/memory.ts';
import type { Endpoint } from '../endpoint.ts';
import type { Call } from './call.ts';

const LEASE_MS = 9000;
const RENEW_MS = 2500;
const RELEASE_RETRY_MS = 500;
const RELEASE_TRIES = 120;

type Outcome = 'settled' | 'unsettled';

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

/** The changes that give the lease up. A call that has lost its lease can still be marked as unsettled. */
export function endLease(call: Call, record: ConversationRecord, how: Outcome): Partial<ConversationRecord> {
  const lease = how === 'unsettled' ? { call: call.audit.id, tool: riskyTool(call), until: Date.now() } : undefined;
  const unsettled = orNone(unsettledTools(call.visit.endpoint, { ...record, lease }));
  return holdsLease(call, record) ? { lease: undefined, finished: call.audit.id, unsettled } : { unsettled };
}

/**
 * Gives the lease up with no effects. While the store is down it keeps trying in the background, since a lease left
 * behind would mark a call whose outcome is known as unsettled.
 */
export async function releaseLease(call: Call, how: Outcome, tries = RELEASE_TRIES): Promise<void> {
  const { endpoint, place } = call.visit;
  try {
    await amend(endpoint, place, (found) => {
      const record = found ?? {};
      const isOpen = holdsLease(call, record) || (how === 'unsettled' && record.finished !== call.audit.id);
      return isOpen ? { ...record, ...endLease(call, record, how) } : found;
    });
  } catch (error) {
    if (tries > 1) setTimeout(releaseLease, RELEASE_RETRY_MS, call, how, tries - 1).unref();
    else endpoint.services.telemetry.log.warn({ err: error }, 'a lease could not be given up');
  }
}

/** Renews the lease until the returned function is called. A renewal that fails is made up for by the next. */
export function keepLease(call: Call): () => void {
  const { endpoint, place } = call.visit;
  const renewed = (record: ConversationRecord | undefined): ConversationRecord | undefined =>
    record?.lease && holdsLease(call, record)
      ? { ...record, lease: { ...record.lease, until: Date.now() + LEASE_MS } }
      : record;
  const timer = setInterval(() => amend(endpoint, place, renewed).catch(() => {}), RENEW_MS);
  return () => clearInterval(timer);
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
