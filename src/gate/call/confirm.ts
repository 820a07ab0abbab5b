import { isObject, type JsonObject } from '../../mcp/json.ts';
import type { Permit, Situation } from '../../policy/index.ts';
import type { ConsentStatus } from '../consents/types.ts';
import { refusal } from '../refusals.ts';
import type { Call } from './call.ts';
import { inputRequired } from './rounds.ts';

const CONFIRMATION = 'toolgate/confirm';

/** Whether people have agreed to the call, taking in the user's answer to a form that the last round showed. */
export async function consentFor(call: Call, permit: Permit, situation: Situation): Promise<ConsentStatus> {
  const { endpoint, request } = call.visit;
  const { policy } = endpoint;
  const [first] = permit.consents;
  if (!policy.enforce) {
    const reason = first?.kind === 'approve' ? 'approval' : 'confirmation';
    return refusal(reason, 'A person would have been asked.', { rule: first?.rule });
  }

  const form = call.round?.form;
  const responses = request.params.inputResponses as Record<string, JsonObject> | undefined;
  const answer = form === undefined ? undefined : responses?.[CONFIRMATION];
  if (answer && answer.action !== 'accept') {
    const { rule } = permit.consents.find(({ kind }) => kind === 'confirm') ?? {};
    return refusal('confirmation', 'The user did not confirm this call. Do not try again unless they ask.', { rule });
  }
  return endpoint.services.checkConsent({
    policy,
    target: call.plan.target,
    identity: request.identity,
    situation,
    permit,
    canElicit: showsForms(call),
    confirmed: answer && form,
  });
}

export async function askToConfirm(
  call: Call,
  { message, form }: { message: string; form: string },
): Promise<JsonObject> {
  const params = { mode: 'form', message, requestedSchema: { type: 'object', properties: {} } };
  return inputRequired(call, { [CONFIRMATION]: { method: 'elicitation/create', params } }, { form });
}

function showsForms({ visit: { request } }: Call): boolean {
  const { elicitation } = request.client.capabilities;
  const isReachable = request.channel.streams || !request.channel.ask;
  return isReachable && isObject(elicitation) && ('form' in elicitation || !('url' in elicitation));
}
