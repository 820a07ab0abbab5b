import { Roster } from '../common/roster.ts';
import type { Lock } from '../config/lock.ts';
import { ErrorCode, rpcError } from '../mcp/protocol.ts';
import type { Policy } from '../policy/index.ts';
import { digest } from '../store/records.ts';
import type { Upstream } from '../upstream/types.ts';
import { callTool, getPrompt, readResource } from './call/index.ts';
import { createRounds } from './call/rounds.ts';
import { complete } from './complete.ts';
import type { Endpoint, Services } from './endpoint.ts';
import { createFactCache } from './facts.ts';
import { listPrompts, listResources, listTemplates, listTools } from './list/index.ts';
import { createStaleLists } from './list/stale-lists.ts';
import { createQuota } from './quota.ts';
import type { GateRequest, Reply } from './request.ts';
import { createTurns } from './turns.ts';
import { createViewCache } from './view/views.ts';
import { type Visit, visiting } from './visit.ts';

type Handler = (visit: Visit) => Reply | Promise<Reply>;

const METHODS = new Map<string, Handler>([
  ['tools/call', callTool],
  ['tools/list', listTools],
  ['prompts/get', getPrompt],
  ['prompts/list', listPrompts],
  ['resources/read', readResource],
  ['resources/list', listResources],
  ['resources/templates/list', listTemplates],
  ['completion/complete', complete],
]);

/** Answers a request by the endpoint's policy. Only the methods above can reach an upstream. */
export function handle(endpoint: Endpoint, request: GateRequest): Promise<Reply> {
  const handler = METHODS.get(request.method);
  if (!handler) return Promise.resolve(rpcError(ErrorCode.methodNotFound, 'Method not found'));
  return visiting(endpoint, request, handler);
}

export const createServices = (
  given: Pick<Services, 'store' | 'bus' | 'telemetry' | 'limits' | 'checkConsent'>,
): Services => ({
  ...given,
  rounds: createRounds(given.store, given.limits.answerWithin),
  turns: createTurns(),
  parked: createQuota('limits.requests', given.limits.requests),
  facts: createFactCache(),
  staleLists: createStaleLists(given.telemetry.log),
  running: new Roster(),
});

export const createEndpoint = (services: Services, policy: Policy, upstreams: Upstream[], lock?: Lock): Endpoint => ({
  services,
  policy,
  key: digest(policy.name),
  upstreams,
  lock,
  views: createViewCache(),
});
