import { refusalFor } from '../../engine/index.ts';
import { ErrorCode, rpcError } from '../../mcp/protocol.ts';
import {
  hiddenFrom,
  isGrantedByName,
  MAX_URI_LENGTH,
  normaliseUri,
  planFor,
  type Refusal,
  type Target,
} from '../../policy/index.ts';
import type { Upstream } from '../../upstream/types.ts';
import { mayNeedAccount } from '../accounts.ts';
import { blockOn } from '../blocked.ts';
import type { RequestContext } from '../context.ts';
import { linkRouter } from '../links.ts';
import { ownToolNamed, runOwnTool } from '../own-tools/index.ts';
import { innerPlan, refuseInnerCall } from '../own-tools/inner-call.ts';
import type { OwnTool } from '../own-tools/types.ts';
import { CHANGED_DEFINITION, NOT_YET_ANSWERED, UNKNOWN, URI_TOO_LONG } from '../refusals.ts';
import type { Reply } from '../request.ts';
import { resourcePlan } from '../view/routes.ts';
import { type Call, type Callee, callOf, inputOf } from './call.ts';
import { respondOwn, respondRefusal } from './respond.ts';
import { run } from './run.ts';

export function callTool(context: RequestContext): Reply | Promise<Reply> {
  const { name } = context.request.params;
  if (typeof name !== 'string') return rpcError(ErrorCode.invalidParams, 'name must be a string');

  const own = ownToolNamed(context, name);
  if (own) return callOwnTool(context, name, own);

  const tool = context.view.tools.byName.get(name);
  const { via } = context.request;
  if (tool && via) {
    const callee = { plan: innerPlan(tool), upstream: tool.upstream, tool };
    const blocked = blockOn(context.services.blocks, context.request.identity, via, { kind: 'tool', name: via });
    return begin(context, name, callee, refuseInnerCall(tool, via) ?? blocked);
  }
  if (tool) return begin(context, name, { plan: tool.plan, upstream: tool.upstream, tool });

  const changed = context.view.unpinned.get(name);
  if (changed && !hiddenFrom(changed.plan, context.request.identity.user)) {
    return refuse(callOf(context, name, { ...changed, tool: changed }), CHANGED_DEFINITION);
  }
  return refuseAbsent(context, name, { kind: 'tool', name });
}

async function callOwnTool(context: RequestContext, name: string, tool: OwnTool): Promise<Reply> {
  const plan = planFor(context.endpoint.policy, { kind: 'tool', name, annotations: tool.definition.annotations });
  const call = { ...callOf(context, name, { plan }), known: true };
  const blocked = blockOn(context.services.blocks, context.request.identity, name, plan.target);
  const answer =
    blocked ?? inputOf(call, undefined).veto ?? (await runOwnTool(context, tool, call.args).catch(refusalFor));
  return 'result' in answer ? respondOwn(call, answer.result) : refuse(call, answer);
}

export function getPrompt(context: RequestContext): Reply | Promise<Reply> {
  const { name } = context.request.params;
  if (typeof name !== 'string') return rpcError(ErrorCode.invalidParams, 'name must be a string');
  const prompt = context.view.prompts.byName.get(name);
  return prompt ? begin(context, name, prompt) : refuseAbsent(context, name, { kind: 'prompt', name, upstream: '' });
}

export async function readResource(context: RequestContext): Promise<Reply> {
  const asked = context.request.params.uri;
  if (typeof asked !== 'string') return rpcError(ErrorCode.invalidParams, 'uri must be a string');
  if (asked.length > MAX_URI_LENGTH) return URI_TOO_LONG;
  const uri = normaliseUri(asked);
  const upstream = uri === undefined ? undefined : await linkRouter(context)(uri);
  if (uri === undefined || !upstream) return refuseAbsent(context, asked, { kind: 'resource', uri: asked });
  return begin(context, asked, { plan: resourcePlan(context.view, context.request.identity.user, uri), upstream });
}

function begin(context: RequestContext, name: string, callee: Callee, refused?: Refusal): Promise<Reply> {
  const call = callOf(context, name, callee);
  // Ahead of any wait, read or complaint, each of which would tell what is hidden from what is absent.
  const hidden = context.endpoint.policy.enforce && hiddenFrom(call.plan, context.request.identity.user);
  if (hidden) return refuse(call, unseen(context, call.plan.target.kind, name, hidden));
  return refused ? refuse(call, refused) : run(call);
}

function refuseAbsent(context: RequestContext, name: string, target: Target): Promise<Reply> {
  const { endpoint, view, request } = context;
  const isExpectedOf = ({ name: upstream }: Upstream): boolean => {
    const plan = planFor(endpoint.policy, target.kind === 'resource' ? target : { ...target, upstream });
    return isGrantedByName(plan) && !hiddenFrom(plan, request.identity.user);
  };
  // Under a wildcard, "unavailable" for what is absent would set apart what is hidden.
  const refused = view.missing.some(isExpectedOf) ? NOT_YET_ANSWERED : unseen(context, target.kind, name, UNKNOWN);
  return refuse(callOf(context, name, { plan: planFor(endpoint.policy, target) }), refused);
}

const refuse = (call: Call, refusal: Refusal): Promise<Reply> => respondRefusal(call, { kind: 'refused', refusal });

/** The answer for what is absent, and so for what is hidden. With no catalog at all, nothing is known of any name. */
function unseen(context: RequestContext, kind: Target['kind'], name: string, refused: Refusal): Refusal {
  const { sources, missing } = context.view;
  return sources.length === 0 && missing.length > 0
    ? NOT_YET_ANSWERED
    : (mayNeedAccount(context, kind, name) ?? refused);
}
