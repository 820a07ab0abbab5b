import { randomUUID } from 'node:crypto';
import type { Identity } from '../../identity/types.ts';
import type { Consent } from '../../policy/types.ts';
import type { DecisionRecord } from '../../telemetry/types.ts';
import { reasonFor } from './refusals.ts';
import { type ConsentRequest, nameOf, upstreamOf } from './request.ts';

/** The audit record of one person's answer to one rule. A call that was confirmed in a form has no `id`. */
export function answerRecord(
  call: Pick<ConsentRequest, 'policy' | 'revision' | 'target' | 'args' | 'situation'> & { id?: string },
  consent: Consent,
  person: Identity,
  yes: boolean,
): DecisionRecord {
  const { user, conversation } = call.situation;
  return {
    id: randomUUID(),
    time: Date.now(),
    policy: call.policy,
    revision: call.revision,
    user: person.user.id,
    issuer: person.issuer,
    conversation: conversation.id,
    conversationSource: conversation.source,
    method: `consent/${yes ? consent.kind : 'deny'}`,
    tool: nameOf(call.target),
    known: call.target.kind !== 'resource',
    upstream: upstreamOf(call.target),
    outcome: yes ? 'allowed' : 'refused',
    reason: yes ? undefined : reasonFor(consent),
    rule: consent.rule.id,
    line: consent.rule.line,
    detail: call.id ? `request ${call.id} of ${user.id}` : 'in a form',
    args: call.args,
    durationMs: 0,
  };
}
