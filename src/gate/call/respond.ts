import {
  abandon,
  type Grounds,
  type Question,
  type Refused,
  refusal,
  refusalFor,
  type Settlement,
  type Snapshot,
  termsOf,
  userAudience,
  type Verdict,
  verdictOn,
} from '../../engine/index.ts';
import { compactDefinition } from '../../listing/compact.ts';
import type { JsonObject } from '../../mcp/json.ts';
import type { RpcError } from '../../mcp/protocol.ts';
import { currentStep, type Memory, type Refusal } from '../../policy/index.ts';
import type { Failure } from '../../upstream/types.ts';
import { connectionRefusal, withRemedy } from '../accounts.ts';
import { auditRecord } from '../audit.ts';
import { listChanged, listsThatFollowState, stateChanged } from '../changes.ts';
import { ownConversation } from '../conversation/locate.ts';
import { refreshFacts } from '../facts.ts';
import { addHint, type Hint, type HintOccasion, hintFor, placementFor } from '../hints.ts';
import { rememberLinks } from '../links.ts';
import { listModeOf, listsLive } from '../list/mode.ts';
import { NOT_READ_ONLY } from '../own-tools/inner-call.ts';
import { keepRest } from '../own-tools/more.ts';
import { recordCall } from '../recording.ts';
import { notFound, REFUSAL_KEY, refusalError } from '../refusals.ts';
import { metaForClient, withOwnWidgetDomain } from '../relayed.ts';
import type { Reply } from '../request.ts';
import { type Call, CONFIRMATION, mayWrite, portsOf, stateForHint } from './call.ts';
import type { Forwarded } from './forward.ts';
import type { Round, RoundOwner } from './rounds.ts';

/* The end of every round: announce changed lists, build the reply with its hint, and write the audit line. */

/** While a call this slow ran, another may have moved the conversation on. */
const OVERTAKEN_MS = 10;

const RESTARTED = 'The server had lost its session, so what it held for this conversation is gone.';
const UNRECORDED = 'The call worked, but the gateway could not record it. Do not repeat a call that changes something.';

/** The reply to a call that was forwarded, however it ended. */
export async function respondSettled(call: Call, settlement: Settlement, forwarded: Forwarded): Promise<Reply> {
  const { ticket, committed } = settlement;
  const { upstreamMs, cancelled } = forwarded;
  recordCall(call, ticket, settlement.withheld, forwarded.outcome);
  await announceChanges(call, ticket, committed, mayWrite(call));
  const reply = await replyTo(call, settlement, upstreamMs ?? 0);
  const verdict = verdictOn(call.plan.policy, settlement);
  // Only the client has lost interest, so nothing was unavailable.
  if (cancelled) Object.assign(verdict, { result: 'cancelled', cause: ticket.waived[0], detail: undefined });
  return audited(call, verdict, reply, ticket.args, upstreamMs);
}

export async function respondRefusal(call: Call, given: Refused): Promise<Reply> {
  const refused = withRemedy(given);
  const { context, plan, name } = call;
  const { hidden, reason } = refused.refusal;
  recordCall(call, refused, refused.refusal);
  if (hidden) {
    const absent = notFound(plan.target.kind, name, context.view.missing.length > 0);
    return audited(call, verdictOn(plan.policy, refused), absent);
  }
  const hinted = reason !== 'unavailable' && !refused.snapshot && stateForHint(call);
  const snapshot = hinted ? await context.state.load(hinted === 'user').catch(() => undefined) : refused.snapshot;
  const grounded = { ...refused, snapshot };
  await announceChanges(call, grounded, snapshot, false);
  return audited(call, verdictOn(plan.policy, grounded), await refusalReply(call, refused.refusal, snapshot));
}

/** The reply to a call of one of the gateway's own tools. */
export async function respondOwn(call: Call, result: JsonObject): Promise<Reply> {
  const hinted = stateForHint(call);
  const snapshot = hinted && (await call.context.state.load(hinted === 'user').catch(() => undefined));
  const hint = await hintFor(call.context, { memory: snapshot?.memory });
  if (hint) addHint(result, hint, 'always');
  const step = snapshot && currentStep(call.plan.policy, snapshot.memory);
  return audited(call, { step, outcome: 'allowed', result: result.isError ? 'error' : 'ok' }, { result });
}

/** The gateway itself asks for a confirmation. */
export async function respondQuestion(call: Call, question: Question): Promise<Reply> {
  const params = { mode: 'form', message: question.message, requestedSchema: { type: 'object', properties: {} } };
  const inputRequests = { [CONFIRMATION]: { method: 'elicitation/create', params } };
  const result = { resultType: 'input_required', inputRequests, requestState: await issueRound(call, question) };
  return audited(call, verdictOn(call.plan.policy, question), { result });
}

export function respondInvalid(call: Call, error: RpcError): Reply {
  const refused: Refused = { kind: 'refused', refusal: refusal('arguments', error.message, { detail: error.message }) };
  return audited(call, verdictOn(call.plan.policy, refused), { error });
}

export const ownerOf = ({ context: { key, request, stateless }, name, args }: Call): RoundOwner => ({
  user: key.owner,
  call: [stateless ? key.partition : key.scope, request.method, name, args ?? {}],
  handle: key.conversation.source === 'handle' ? key.conversation.id : undefined,
});

/** Stores a round and gives its `requestState`. If no retry comes, what the call has reserved is given back. */
export function issueRound(call: Call, { terms, upstreamState, suspended }: Round): Promise<string> {
  // A suspended call is still running, and its own settlement sees to that. The timer must not keep the call in memory.
  const reserves = !suspended && terms.paid !== undefined && terms.paid.reservations.length > 0;
  const giveBack = reserves ? abandon.bind(null, terms, { tallies: portsOf(call.context).tallies }) : undefined;
  return call.context.services.rounds.issue(ownerOf(call), { terms, upstreamState, suspended }, giveBack);
}

async function replyTo(call: Call, settlement: Settlement, upstreamMs: number): Promise<Reply> {
  const { ticket, outcome, ending, withheld, committed, effectsError, screening } = settlement;
  const before = ticket.snapshot?.memory;
  if (withheld) return refusalReply(call, withheld, committed, before);
  if ('failure' in outcome) return refusalReply(call, noResult(call, outcome), committed, before);
  if ('error' in outcome) return { error: outcome.error };

  const result = screening?.cut ? await keepRest(call.context, screening.cut) : outcome.result;
  result._meta = metaForClient(result._meta);
  if (ending === 'input_required')
    return nextRound(call, { terms: termsOf(ticket), upstreamState: result.requestState }, result);
  if (call.plan.target.kind === 'resource') {
    Object.assign(result, cacheHints(call, result));
    const { url } = call.context.request;
    if (Array.isArray(result.contents)) result.contents = result.contents.map((part) => withOwnWidgetDomain(part, url));
  }
  const remembering = call.upstream && rememberLinks(call.context, call.upstream, outcome.result);
  if (remembering) await remembering;

  const notes = [...sessionNotes(call, outcome.restarted), ...(effectsError ? [UNRECORDED] : [])];
  const mayBeOvertaken = !ticket.turn && upstreamMs >= OVERTAKEN_MS;
  const hinting = hintAfter(call, { memory: committed?.memory, before, notes }, mayBeOvertaken);
  const hint = hinting instanceof Promise ? await hinting : hinting;
  const placement = placementFor(call.context, call.tool);
  if (hint) addHint(result, hint, placement);
  return { result, outputSchema: placement === 'always' ? undefined : call.tool?.definition.outputSchema };
}

/** Passes on an upstream's own `input_required`, with the gateway's `requestState` in place of its own. */
async function nextRound(call: Call, round: Round, result: JsonObject): Promise<Reply> {
  const { services } = call.context;
  const giveBack = () => abandon(round.terms, portsOf(call.context));
  try {
    const requestState = await issueRound(call, round);
    const giveUp = async () => (await services.rounds.redeem(ownerOf(call), requestState)) && giveBack();
    return { result: { ...result, requestState }, giveUp };
  } catch (error) {
    await giveBack();
    return refusalReply(call, refusalFor(error), undefined);
  }
}

function noResult({ context, upstream }: Call, { failure, message, retryAfterMs, need }: Failure): Refusal {
  if (need && upstream?.accounts) return connectionRefusal(context, upstream.accounts, need);
  const when = retryAfterMs === undefined ? 'shortly' : `in ${Math.ceil(retryAfterMs / 1000)} s`;
  const advice = failure === 'unknown' ? 'The call may have worked: check before you repeat it.' : `Try again ${when}.`;
  return refusal('unavailable', `No result came (${message}). ${advice}`);
}

async function refusalReply(
  call: Call,
  refused: Refusal,
  snapshot: Snapshot | undefined,
  before?: Memory,
): Promise<Reply> {
  const { id, plan, name, tool } = call;
  if (plan.target.kind !== 'tool') return refusalError(plan.target.kind, name, refused, id);
  const { reason, challenge, url } = refused;
  // A tool's own arguments are judged after the step, so this never defines a tool of another step.
  const { request, unplaced } = call.context;
  const defines = tool && request.via && reason === 'arguments' && refused !== NOT_READ_ONLY && refused !== unplaced;
  const message = defines ? `${refused.message}\n${compactDefinition(tool.definition)}` : refused.message;
  const result: JsonObject = {
    content: [{ type: 'text', text: message }],
    // Clients check structured content against the output schema, even on an error.
    structuredContent: tool?.definition.outputSchema ? undefined : { error: message },
    isError: true,
    _meta: { [REFUSAL_KEY]: { reason, decision: id, url } },
  };
  const hint = await hintAfter(call, { memory: snapshot?.memory, before, refused: true, notes: sessionNotes(call) });
  if (hint) addHint(result, hint, 'always');
  return { result, challenge };
}

function hintAfter(
  call: Call,
  occasion: HintOccasion,
  mayBeOvertaken = false,
): Hint | undefined | Promise<Hint | undefined> {
  const { context, plan } = call;
  if (plan.target.kind !== 'tool') return undefined;
  const hinted = mayBeOvertaken && occasion.memory && stateForHint(call);
  if (!hinted) return hintFor(context, occasion);
  return context.state.load(hinted === 'user').then(
    ({ memory }) => hintFor(context, { ...occasion, memory }),
    () => hintFor(context, occasion),
  );
}

const sessionNotes = ({ context: { services, key } }: Call, restarted = false): string[] =>
  services.facts.restarted.delete(key.scope) || restarted ? [RESTARTED] : [];

/** A client must not answer from its cache what the step or the state may forbid by then. */
const cacheHints = ({ plan }: Call, { ttlMs }: JsonObject): JsonObject => ({
  ttlMs: typeof ttlMs === 'number' && !plan.usesConversation && !plan.usesUserState ? ttlMs : 0,
  cacheScope: 'private',
});

/** Tells every `live` session whose lists the call has changed to list again, the caller's ahead of its result. */
async function announceChanges(
  { context }: Call,
  { snapshot, readings }: Grounds,
  committed: Snapshot | undefined,
  mayHaveChangedFacts: boolean,
): Promise<void> {
  const { services, request, key, view } = context;
  const { session, channel } = request;

  const [before, after] = [snapshot?.memory, (committed ?? snapshot)?.memory];
  const userChanged = before?.userState !== after?.userState;
  const factsChanged =
    readings !== undefined && readings.size > 0 && (await refreshFacts(context, readings, mayHaveChangedFacts));
  const changed = userChanged || factsChanged || before?.step !== after?.step || before?.state !== after?.state;

  let told: string | undefined;
  if (session && !context.stateless && listsLive(context)) {
    const moved = (session.conversation ?? ownConversation(request)).id !== key.conversation.id;
    // The reply must not be lost for the sake of a list.
    if (moved && key.conversation.source !== 'handle') await session.moveTo(key.conversation).catch(refusalFor);
    const tells = channel.streams && (changed || (moved && view.tools.followsState));
    if (tells) {
      for (const kind of listsThatFollowState(view)) void channel.notify(listChanged(kind));
      told = session.id;
    }
    services.listHabits.called(request, tells, listModeOf(context.endpoint, request) === 'live');
  }
  const audience = userChanged ? userAudience(context.endpoint.policy, key) : key.scope;
  if (changed) await services.bus.emit(stateChanged(audience), { told });
}

function audited(call: Call, verdict: Verdict, reply: Reply, args = call.args, upstreamMs?: number): Reply {
  const record = auditRecord(call.context, call, verdict, args, upstreamMs);
  call.context.services.telemetry.decided(record);
  call.span?.end(record, {
    requestId: call.context.request.id,
    errorCode: 'error' in reply ? reply.error.code : undefined,
  });
  return reply;
}
