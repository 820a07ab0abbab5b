import { randomUUID } from 'node:crypto';
import { type CallInput, type Ports, refusal, type Terms, talliesOf } from '../../engine/index.ts';
import { givesHints, mayGiveHints } from '../../listing/modes.ts';
import { isObject, type JsonObject } from '../../mcp/json.ts';
import type { Plan, Refusal } from '../../policy/index.ts';
import type { Span } from '../../telemetry/types.ts';
import type { Upstream } from '../../upstream/types.ts';
import type { Subject } from '../audit.ts';
import type { RequestContext } from '../context.ts';
import { readFact } from '../facts.ts';
import { noteLookup } from '../recording.ts';
import type { ToolEntry } from '../view/tools.ts';

/** The key of the gateway's own form among a round's input requests. */
export const CONFIRMATION = 'toolgate/confirm';

const AUDIT_FULL = refusal('unavailable', 'The gateway cannot write its audit now. Try again shortly.', {
  detail: 'audit.buffer is full',
});

/** What is called: a tool, a prompt or a resource. */
export interface Callee {
  readonly plan: Plan;
  /** Absent for an action. */
  readonly upstream?: Upstream;
  readonly tool?: ToolEntry;
}

/** One round of a call, as it arrived. */
export interface Call extends Callee, Subject {
  readonly context: RequestContext;
  readonly upstream?: Upstream;
  readonly span?: Span;
  /** As the client sent them. */
  readonly args: JsonObject | undefined;
}

export function callOf(context: RequestContext, name: string, { plan, upstream, tool }: Callee): Call {
  const { method, params, meta, headers } = context.request;
  const args = plan.target.kind !== 'resource' && isObject(params.arguments) ? params.arguments : undefined;
  const known = tool !== undefined || (upstream !== undefined && plan.target.kind === 'prompt');
  const trace = meta.traceparent === undefined ? headers : meta;
  const span = context.services.telemetry.startSpan(method, trace.traceparent, trace.tracestate);
  return { context, id: randomUUID(), time: Date.now(), name, known, plan, upstream, tool, args, span };
}

/** Whether the call may change something, and so must not happen without an audit line. */
export const mayWrite = ({ plan: { target } }: Call): boolean =>
  target.kind === 'tool' && target.annotations?.readOnlyHint !== true;

/** The state that the call's hint is made from, if it has one. */
export function stateForHint({ context: { view }, plan }: Call): CallInput['alsoLoad'] {
  const mayOpenTools = plan.effects.length > 0 && mayGiveHints(plan.policy);
  if (plan.target.kind !== 'tool' || !(givesHints(plan.policy) || mayOpenTools)) return undefined;
  return view.tools.lister.readsUserState ? 'user' : 'conversation';
}

/** The call as the engine sees it. */
export function inputOf(call: Call, earlier: Terms | undefined, interruption?: () => Refusal | undefined): CallInput {
  const { id, plan, args, context } = call;
  const { request, key, view, stateless, unplaced, services } = context;
  const responses = request.params.inputResponses as Record<string, JsonObject> | undefined;
  const answer = earlier?.form === undefined ? undefined : responses?.[CONFIRMATION];
  return {
    id,
    plan,
    user: request.identity.user,
    conversation: key.conversation,
    args,
    dryRun: !plan.policy.enforce,
    alsoLoad: stateForHint(call),
    stateless,
    veto: unplaced ?? (mayWrite(call) && services.telemetry.auditIsFull() ? AUDIT_FULL : undefined),
    earlier,
    accepted: answer && answer.action === 'accept',
    hasOutputSchema: call.tool?.definition.outputSchema !== undefined,
    listedName: view.listedName,
    interruption,
  };
}

/** The engine's real ports: the store, the upstreams, and people. */
export function portsOf(context: RequestContext): Ports {
  const { services, endpoint, request, key, state, caller } = context;
  return {
    state,
    tallies: talliesOf(services, endpoint.policy, key, state, caller),
    facts: {
      read: services.telemetry.record
        ? async (fact) => noteLookup(context, fact, await readFact(context, fact))
        : (fact) => readFact(context, fact),
    },
    consents: {
      check: ({ plan: { policy, target }, ...query }) =>
        services.checkConsent({
          ...query,
          policy,
          target,
          identity: request.identity,
          canElicit: showsForms(context),
          prefersLink: request.client.profile.prefersLinks,
        }),
    },
    pace: request.allowance.share.pace,
    clock: services.clock,
    limits: services.limits,
  };
}

function showsForms({ request: { client, channel } }: RequestContext): boolean {
  const { elicitation } = client.capabilities;
  const isReachable = channel.streams || !channel.ask;
  return isReachable && isObject(elicitation) && ('form' in elicitation || !('url' in elicitation));
}
