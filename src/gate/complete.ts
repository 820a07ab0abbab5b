import { isObject } from '../mcp/json.ts';
import { ErrorCode, rpcError } from '../mcp/protocol.ts';
import { closeRecord, noteRefusal, openRecord } from './audit.ts';
import { liveListing } from './list/index.ts';
import { notFound, refusal, UNKNOWN } from './refusals.ts';
import { metaForClient, metaForUpstream, NO_CLIENT } from './relayed.ts';
import type { Reply } from './request.ts';
import { ownSpelling } from './view/routes.ts';
import type { Shelf } from './view/view.ts';
import type { Visit } from './visit.ts';

const NOT_LISTED = refusal('not_granted', 'It cannot be used now.', { hidden: true });

/** Completes an argument of a prompt or template that the caller could use now. */
export async function complete(visit: Visit): Promise<Reply> {
  const { view, request, caller, endpoint } = visit;
  const { ref, argument, context } = request.params;
  const isPrompt = isObject(ref) && ref.type === 'ref/prompt';
  const name = isObject(ref) && (isPrompt ? ref.name : ref.type === 'ref/resource' && ref.uri);
  if (typeof name !== 'string') return rpcError(ErrorCode.invalidParams, 'ref must name a prompt or a resource');

  const shelf: Shelf = isPrompt ? view.prompts : view.templates.byName.has(name) ? view.templates : view.resources;
  const entry = shelf.byName.get(name);
  const record = openRecord(visit, name);
  record.upstream = entry?.upstream?.name;
  const usable = entry && (await liveListing(visit, shelf)).visible.includes(shelf.entries.indexOf(entry));
  const passes = entry?.upstream && (usable || !endpoint.policy.enforce);
  if (!usable) noteRefusal(record, entry ? NOT_LISTED : UNKNOWN, passes ? 'would_refuse' : 'refused');
  closeRecord(visit, record);
  if (!passes || !entry.upstream) return notFound(isPrompt ? 'prompt' : 'resource', name);

  const { upstream, plan } = entry;
  const source = view.sources.find((candidate) => candidate.upstream === upstream);
  if (!source?.catalog.capabilities.completions) return { result: { completion: { values: [] } } };

  const judged =
    plan.target.kind === 'prompt'
      ? { type: 'ref/prompt', name: plan.target.name }
      : { type: 'ref/resource', uri: ownSpelling(view, name) };
  const params = { ref: judged, argument, context, _meta: metaForUpstream(request.meta, undefined) };
  const outcome = await upstream.send({ method: request.method, params }, caller, NO_CLIENT).outcome;
  if ('failure' in outcome) return rpcError(ErrorCode.internal, outcome.message);
  return 'error' in outcome ? outcome : { result: { ...outcome.result, _meta: metaForClient(outcome.result._meta) } };
}
