import { currentStep, decide, type Permit, type Refusal } from '../../policy/index.ts';
import { NOTHING_STORED, type Snapshot } from '../conversation/memory.ts';
import { type Inquiry, inquire } from '../facts.ts';
import { givesHints } from '../hints.ts';
import { SIGN_IN } from '../refusals.ts';
import { recallVisit } from '../visit.ts';
import type { Call } from './call.ts';

export interface Judgement {
  decision: Permit | Refusal;
  inquiry: Inquiry;
  snapshot: Snapshot;
}

/** Reads what the call and its hint need. Throws `StoreUnavailable` only if the call itself needs it. */
export async function recallFor(call: Call): Promise<Snapshot> {
  const { visit, plan } = call;
  const { policy } = visit.endpoint;
  const depends = plan.usesConversation || plan.usesUserState || plan.hasAfter || policy.anonymous;
  const hinted = givesHints(policy) && plan.target.kind === 'tool';
  if (!depends && !hinted) return NOTHING_STORED;
  try {
    call.judgedOn = await recallVisit(visit, plan.usesUserState || (hinted && visit.view.tools.lister.readsUserState));
  } catch (error) {
    if (depends) throw error;
    return NOTHING_STORED;
  }
  call.latest = call.judgedOn;
  call.audit.step = currentStep(policy, call.judgedOn.memory);
  return call.judgedOn;
}

/** The policy's decision on what is remembered now, and on facts read for the purpose. */
export async function judge(call: Call, recalled?: Snapshot): Promise<Judgement> {
  const { visit, plan, args } = call;
  const snapshot = recalled ?? (await recallFor(call));
  const inquiry = inquire(visit, snapshot.memory, 'fresh');
  call.readings = inquiry.readings;
  const decided = await inquiry.ask<Permit | Refusal>((situation) => decide(plan, situation, args));
  return { decision: callerProblem(call) ?? decided, inquiry, snapshot };
}

function callerProblem({ visit, plan }: Call): Refusal | undefined {
  if (visit.unplaced) return visit.unplaced;
  if (!visit.request.identity.user.anonymous) return undefined;
  const needsSignIn = plan.usesUserState || (visit.stranger && (plan.usesConversation || plan.hasAfter));
  return needsSignIn ? { ...SIGN_IN, challenge: { scopes: plan.scopes } } : undefined;
}
