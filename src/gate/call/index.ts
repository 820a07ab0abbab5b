import { isObject } from '../../mcp/json.ts';
import { ErrorCode, rpcError } from '../../mcp/protocol.ts';
import { hiddenFrom, normaliseUri, type Plan, planFor, type Refusal, type Target } from '../../policy/index.ts';
import { openRecord } from '../audit.ts';
import { CHANGED_DEFINITION, refusal, UNKNOWN } from '../refusals.ts';
import type { Reply } from '../request.ts';
import { resourcePlan, routeResource } from '../view/routes.ts';
import type { Visit } from '../visit.ts';
import type { Call, Subject } from './call.ts';
import { withParking } from './parking.ts';
import { run } from './run.ts';
import { tellRefusal } from './tell.ts';

const UPSTREAM_DOWN = refusal('unavailable', 'The server that may offer this has not answered yet. Try again shortly.');

export async function callTool(visit: Visit): Promise<Reply> {
  const { name } = visit.request.params;
  if (typeof name !== 'string') return rpcError(ErrorCode.invalidParams, 'name must be a string');

  const tool = visit.view.tools.byName.get(name);
  if (tool) return begin(visit, name, { plan: tool.plan, upstream: tool.upstream, tool });

  const changed = visit.view.unpinned.get(name);
  if (changed && !isHidden(visit, changed.plan)) {
    return tellRefusal(callOf(visit, name, { ...changed, tool: changed }), CHANGED_DEFINITION);
  }
  return refuseAbsent(visit, { kind: 'tool', name });
}

export async function getPrompt(visit: Visit): Promise<Reply> {
  const { name } = visit.request.params;
  if (typeof name !== 'string') return rpcError(ErrorCode.invalidParams, 'name must be a string');
  const prompt = visit.view.prompts.byName.get(name);
  return prompt ? begin(visit, name, prompt) : refuseAbsent(visit, { kind: 'prompt', name, upstream: '' });
}

export async function readResource(visit: Visit): Promise<Reply> {
  const asked = visit.request.params.uri;
  if (typeof asked !== 'string') return rpcError(ErrorCode.invalidParams, 'uri must be a string');
  const uri = normaliseUri(asked);
  const upstream = uri === undefined ? undefined : routeResource(visit.view, uri);
  if (uri === undefined || !upstream) return refuseAbsent(visit, { kind: 'resource', uri: asked });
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
  if (hidden) return tellRefusal(call, hidden);
  return call.channel.ask ? run(call) : withParking(call, run);
}

const isHidden = ({ request }: Visit, plan: Plan): boolean => hiddenFrom(plan, request.identity.user) !== undefined;

/** What no catalog has is unknown, unless it would be granted on an upstream whose catalog is missing. */
function refuseAbsent(visit: Visit, target: Target): Promise<Reply> {
  const { policy } = visit.endpoint;
  const mayExist = visit.view.missing.some(
    ({ name }) =>
      !isHidden(visit, planFor(policy, target.kind === 'resource' ? target : { ...target, upstream: name })),
  );
  const refused: Refusal = mayExist ? UPSTREAM_DOWN : UNKNOWN;
  const name = target.kind === 'resource' ? target.uri : target.name;
  return tellRefusal(callOf(visit, name, { plan: planFor(policy, target) }), refused);
}
