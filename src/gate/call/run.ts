import { isObject, type JsonObject } from '../../mcp/json.ts';
import { ErrorCode, rpcError } from '../../mcp/protocol.ts';
import type { Refusal } from '../../policy/index.ts';
import { noteRefusal } from '../audit.ts';
import { BUSY, refusalFor } from '../refusals.ts';
import type { Reply } from '../request.ts';
import { type Admission, admit, type Pass } from './admit.ts';
import type { Call } from './call.ts';
import { askToConfirm } from './confirm.ts';
import { forward } from './forward.ts';
import { judge } from './judge.ts';
import { keepLease } from './lease.ts';
import { refund, refundable } from './limits.ts';
import { abandonParked, resumeParked } from './resume.ts';
import { type Round, unmetTolls } from './rounds.ts';
import { type Settlement, settle } from './settle.ts';
import { tellInvalid, tellOutcome, tellQuestion, tellRefusal } from './tell.ts';

const BAD_ROUND = rpcError(
  ErrorCode.invalidParams,
  'requestState is not valid: it was altered, has expired or been used, or belongs to another call',
);

/** The way of a call: judge it, take what it needs, forward it once, remember, and tell. */
export async function run(call: Call): Promise<Reply> {
  const { endpoint, request, place } = call.visit;
  const { turns, rounds, limits, running } = endpoint.services;
  const leave = running.add(call);
  try {
    const problem = malformed(request.params);
    if (problem) return rpcError(ErrorCode.invalidParams, problem);

    if (typeof request.params.requestState === 'string') {
      call.round = await rounds.redeem(call, request.params.requestState);
      if (!call.round) return tellInvalid(call, BAD_ROUND.error);
      if (call.round.parked) return await resume(call, call.round, call.round.parked);
    }

    const step = call.plan.hasAfter
      ? ((await turns.take(place.scope, limits.busyAfter, () => perform(call))) ?? (await perform(call, BUSY)))
      : await perform(call);

    if (step.kind === 'outdated') return await step.retry(request);
    if (step.kind === 'refusal') {
      // Its earlier rounds will now never lead to a result.
      if (call.round?.reservations) await refund(call, refundable(call.round.reservations));
      return await tellRefusal(call, step);
    }
    if (step.kind === 'invalid') return tellInvalid(call, step.error);
    if (step.kind === 'elicit') return tellQuestion(call, await askToConfirm(call, step));
    return await tellOutcome(call, step);
  } catch (error) {
    return await tellRefusal(call, refusalFor(error));
  } finally {
    leave();
  }
}

/** All that happens in the call's turn. Hints and the reply come after it, so that they delay no other call. */
async function perform(call: Call, refused?: Refusal): Promise<Settlement | Exclude<Admission, Pass>> {
  let admission: Admission = refused ?? (await admit(call).catch(refusalFor));
  if (admission.kind === 'refusal' && !call.visit.endpoint.policy.enforce) {
    noteRefusal(call.audit, admission, 'would_refuse');
    admission = { kind: 'pass', args: call.args, reservations: [], remembers: false };
  }
  if (admission.kind !== 'pass') return admission;

  const stopRenewing = admission.remembers ? keepLease(call) : undefined;
  try {
    return await settle(call, admission, await forward(call, admission));
  } finally {
    stopRenewing?.();
  }
}

/** The upstream is still waiting for this round's answers, which reach it only if the rules still allow the call. */
async function resume(call: Call, round: Round, parked: string): Promise<Reply> {
  const decision = await judge(call).then((judgement) => judgement.decision, refusalFor);
  const refused = decision.kind === 'permit' ? unmetTolls(round, decision) : decision;
  if (!refused || !call.visit.endpoint.policy.enforce) return resumeParked(call, parked);
  await abandonParked(call, parked);
  return tellRefusal(call, refused);
}

function malformed({ arguments: args, requestState, inputResponses }: JsonObject): string | undefined {
  if (args !== undefined && args !== null && !isObject(args)) return 'arguments must be an object';
  if (requestState !== undefined && typeof requestState !== 'string') return 'requestState must be a string';
  if (inputResponses !== undefined && !(isObject(inputResponses) && Object.values(inputResponses).every(isObject))) {
    return 'inputResponses must be an object of results';
  }
  return undefined;
}
