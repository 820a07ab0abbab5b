import type { JsonObject } from '../../mcp/json.ts';
import type { RpcError } from '../../mcp/protocol.ts';
import { currentStep, type Refusal } from '../../policy/index.ts';
import { closeRecord, noteRefusal } from '../audit.ts';
import { addHint, givesHints, type Hint, hintFor } from '../hints.ts';
import { notFound, REFUSAL_KEY, refusal, refusalError } from '../refusals.ts';
import { metaForClient } from '../relayed.ts';
import type { Reply } from '../request.ts';
import { recallVisit } from '../visit.ts';
import { announceChanges } from './announce.ts';
import type { Call } from './call.ts';
import { recallFor } from './judge.ts';
import { inputRequired } from './rounds.ts';
import type { Settlement } from './settle.ts';

/** While a call this slow ran, another may have moved the conversation on. */
const OVERTAKEN_MS = 10;

const RESTARTED = 'The server had lost its session, so what it held for this conversation is gone.';
const FORGOTTEN = 'The call worked, but the gateway could not record it. Do not repeat it.';

/** The reply to a call that was forwarded, however it ended. */
export async function tellOutcome(
  call: Call,
  { outcome, ending, reservations, forgotten }: Settlement,
): Promise<Reply> {
  const { audit, tool } = call;
  audit.result ??=
    'failure' in outcome ? outcome.failure : 'error' in outcome || ending === 'failed' ? 'error' : ending;
  if ('failure' in outcome) {
    const advice =
      ending === 'unknown' ? 'The call may have worked: check before you repeat it.' : 'Try again shortly.';
    const refused = refusal('unavailable', `No result came (${outcome.message}). ${advice}`, {
      detail: outcome.message,
    });
    return tellRefusal(call, refused);
  }
  // An action is nothing but its effects.
  if (forgotten && !call.upstream) return tellRefusal(call, forgotten);
  if (forgotten) audit.detail = `the effects were not stored: ${forgotten.detail ?? forgotten.reason}`;

  await announceChanges(call, true);
  if ('error' in outcome) return close(call, { error: outcome.error });

  const { result } = outcome;
  result._meta = metaForClient(result._meta);
  if (ending === 'input_required') {
    const round = { reservations, tolls: call.tolls, upstreamState: result.requestState };
    return close(call, { result: { ...result, ...(await inputRequired(call, result.inputRequests, round)) } });
  }
  if (call.plan.target.kind === 'resource') Object.assign(result, cacheHints(call, result));

  const hint = await hintAfter(call);
  if (hint) {
    const notes = [...sessionNotes(call, outcome.restarted), ...(forgotten ? [FORGOTTEN] : [])];
    addHint(result, hint, tool?.carriesInstructions === true, notes);
  }
  return close(call, { result, outputSchema: tool?.own.outputSchema });
}

export async function tellRefusal(call: Call, refused: Refusal): Promise<Reply> {
  const { audit, plan, name, tool } = call;
  // A cancelled call was allowed, and only its client has lost interest.
  if (audit.result !== 'cancelled') noteRefusal(audit, refused, 'refused');
  const { kind } = plan.target;
  if (!refused.hidden) await announceChanges(call, audit.result !== undefined);
  if (refused.hidden) return close(call, notFound(kind, name, call.visit.view.missing.length > 0));
  if (kind !== 'tool') return close(call, refusalError(kind, name, refused, audit.id));

  const { reason, message, challenge } = refused;
  const result: JsonObject = {
    content: [{ type: 'text', text: message }],
    // Clients check structured content against the output schema, even on an error.
    structuredContent: tool?.own.outputSchema ? undefined : { error: message },
    isError: true,
    _meta: { [REFUSAL_KEY]: { reason, decision: audit.id } },
  };
  if (!call.latest && reason !== 'unavailable') await recallFor(call).catch(() => undefined);
  const hint = await hintAfter(call);
  if (hint) addHint(result, hint, true, sessionNotes(call));
  return close(call, { result, challenge });
}

/** The gateway itself asks for a confirmation. */
export function tellQuestion(call: Call, result: JsonObject): Reply {
  noteRefusal(call.audit, refusal('confirmation', '', { detail: 'the user is being asked' }), 'refused');
  call.audit.result = 'input_required';
  return close(call, { result });
}

export function tellInvalid(call: Call, error: RpcError): Reply {
  noteRefusal(call.audit, refusal('arguments', error.message, { detail: error.message }), 'refused');
  return close(call, { error });
}

function hintAfter({ visit, plan, latest, audit }: Call): Hint | Promise<Hint> | undefined {
  if (!latest || plan.target.kind !== 'tool' || !givesHints(visit.endpoint.policy)) return undefined;
  if (plan.hasAfter || (audit.upstreamMs ?? 0) < OVERTAKEN_MS) return hintFor(visit, latest.memory);
  return recallVisit(visit, visit.view.tools.lister.readsUserState)
    .catch(() => latest)
    .then(({ memory }) => hintFor(visit, memory));
}

const sessionNotes = ({ visit: { endpoint, place } }: Call, restarted = false): string[] =>
  endpoint.services.facts.restarted.delete(place.scope) || restarted ? [RESTARTED] : [];

/** A client must not answer from its cache what the step or the state may forbid by then. */
const cacheHints = ({ plan }: Call, { ttlMs }: JsonObject): JsonObject => ({
  ttlMs: typeof ttlMs === 'number' && !plan.usesConversation && !plan.usesUserState ? ttlMs : 0,
  cacheScope: 'private',
});

function close({ visit, audit, latest, span }: Call, reply: Reply): Reply {
  const step = latest && currentStep(visit.endpoint.policy, latest.memory);
  if (step !== audit.step && audit.outcome !== 'refused') audit.nextStep = step;
  closeRecord(visit, audit);
  span?.end(audit);
  return reply;
}
