import { randomUUID } from 'node:crypto';
import type { Refusal } from '../policy/index.ts';
import type { DecisionRecord } from '../telemetry/types.ts';
import type { Visit } from './visit.ts';

/** Begins the audit record of a decision about `name`, as allowed. */
export function openRecord({ endpoint, request, place }: Visit, name: string): DecisionRecord {
  return {
    id: randomUUID(),
    time: Date.now(),
    policy: endpoint.policy.name,
    revision: endpoint.policy.revision,
    user: request.identity.user.id,
    issuer: request.identity.issuer,
    conversation: place.conversation.id,
    conversationSource: place.conversation.source,
    client: request.client.name,
    method: request.method,
    tool: name,
    outcome: 'allowed',
    durationMs: 0,
  };
}

export function noteRefusal(record: DecisionRecord, refused: Refusal, outcome: 'refused' | 'would_refuse'): void {
  record.outcome = outcome;
  record.reason = refused.reason;
  record.rule = refused.rule?.id;
  record.line = refused.rule?.line;
  record.detail = refused.detail;
}

export function closeRecord(visit: Visit, record: DecisionRecord): void {
  record.durationMs = performance.now() - visit.startedAt;
  visit.endpoint.services.telemetry.decided(record);
}
