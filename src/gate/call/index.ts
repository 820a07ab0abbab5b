import { isObject } from '../../mcp/json.ts';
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
import { openRecord } from '../audit.ts';
import { CHANGED_DEFINITION, NOT_YET_ANSWERED, UNKNOWN, URI_TOO_LONG } from '../refusals.ts';
import type { Reply } from '../request.ts';
import { resourcePlan, routeResource } from '../view/routes.ts';
import type { Visit } from '../visit.ts';
import type { Call, Subject } from './call.ts';
import { withParking } from './parking.ts';
import { run } from './run.ts';
import { tellRefusal } from './tell.ts';

export function callTool(visit: Visit): Reply | Promise<Reply> {
  const { name } = visit.request.params;
  if (typeof name !== 'string') return rpcError(ErrorCode.invalidParams, 'name must be a string');

  const tool = visit.view.tools.byName.get(name);
  if (tool) return begin(visit, name, { plan: tool.plan, upstream: tool.upstream, tool });

  const changed = visit.view.unpinned.get(name);
  if (changed && !hiddenFrom(changed.plan, visit.request.identity.user)) {
    return tellRefusal(callOf(visit, name, { ...changed, tool: changed }), CHANGED_DEFINITION);
  }
  return refuseAbsent(visit, name, { kind: 'tool', name });
}

export function getPrompt(visit: Visit): Reply | Promise<Reply> {
  const { name } = visit.request.params;
  if (typeof name !== 'string') return rpcError(ErrorCode.invalidParams, 'name must be a string');
  const prompt = visit.view.prompts.byName.get(name);
  return prompt ? begin(visit, name, prompt) : refuseAbsent(visit, name, { kind: 'prompt', name, upstream: '' });
}

export function readResource(visit: Visit): Reply | Promise<Reply> {
  const asked = visit.request.params.uri;
  if (typeof asked !== 'string') return rpcError(ErrorCode.invalidParams, 'uri must be a string');
  if (asked.length > MAX_URI_LENGTH) return URI_TOO_LONG;
  const uri = normaliseUri(asked);
  const upstream = uri === undefined ? undefined : routeResource(visit.view, uri);
  if (uri === undefined || !upstream) return refuseAbsent(visit, asked, { kind: 'resource', uri: asked });
  return begin(visit, asked, { plan: resourcePlan(visit, uri), upstream });
}

function callOf(visit: Visit, name: string, { plan, upstream, tool }: Subject): Call {
  const { method, params, meta, headers, channel } = visit.request;
  const args = plan.target.kind !== 'resource' && isObject(params.arguments) ? params.arguments : undefined;
  const audit = openRecord(visit, name);
  audit.upstream = upstream?.name;
  audit.known = tool !== undefined || (upstream !== undefined && plan.target.kind === 'prompt');
  audit.args = args;
  const trace = meta.traceparent === undefined ? headers : meta;
  const span = visit.endpoint.services.telemetry.startSpan(method, trace.traceparent, trace.tracestate);
  audit.traceId = span?.traceId;
  return { visit, name, plan, upstream, tool, args, channel, audit, span };
}

function begin(visit: Visit, name: string, subject: Subject): Promise<Reply> {
  const call = callOf(visit, name, subject);
  // Ahead of any wait, read or complaint, each of which would tell what is hidden from what is absent.
  const hidden = visit.endpoint.policy.enforce && hiddenFrom(call.plan, visit.request.identity.user);
  if (hidden) return tellRefusal(call, unseen(visit, hidden));
  return call.channel.ask ? run(call) : withParking(call, run);
}

function refuseAbsent(visit: Visit, name: string, target: Target): Promise<Reply> {
  const { endpoint, view, request } = visit;
  const isExpectedOf = ({ name: upstream }: Upstream): boolean => {
    const plan = planFor(endpoint.policy, target.kind === 'resource' ? target : { ...target, upstream });
    return isGrantedByName(plan) && !hiddenFrom(plan, request.identity.user);
  };
  // Under a wildcard, "unavailable" for what is absent would set apart what is hidden.
  const refused = view.missing.some(isExpectedOf) ? NOT_YET_ANSWERED : unseen(visit, UNKNOWN);
  return tellRefusal(callOf(visit, name, { plan: planFor(endpoint.policy, target) }), refused);
}

/** With no catalog at all, nothing is known of any name. */
const unseen = ({ view }: Visit, refused: Refusal): Refusal =>
  view.sources.length === 0 && view.missing.length > 0 ? NOT_YET_ANSWERED : refused;
