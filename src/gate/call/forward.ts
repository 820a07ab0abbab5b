import { nextBatch } from '../../common/batch.ts';
import { type Ticket, verdictOn } from '../../engine/index.ts';
import type { JsonObject } from '../../mcp/json.ts';
import type { Exchange, Outcome, Relay, Upstream } from '../../upstream/types.ts';
import { auditRecord } from '../audit.ts';
import { CANNOT_ANSWER, canAnswer, metaForUpstream, screenedRelay, wants } from '../relayed.ts';
import type { Channel } from '../request.ts';
import { ownSpelling } from '../view/routes.ts';
import { type Call, mayWrite, portsOf } from './call.ts';
import type { Round } from './rounds.ts';
import type { RunningCall } from './running.ts';

/** A call that may write, and is still open after this long, gets an audit line that it has started. */
const STARTED_AFTER_MS = 100;

/** A call with its ticket, on the way to its upstream. */
export interface Admitted {
  readonly call: Call;
  readonly ticket: Ticket;
  readonly running: RunningCall;
  readonly round?: Round;
}

export interface Forwarded {
  readonly outcome: Outcome;
  /** Absent for an action. */
  readonly upstreamMs?: number;
  /** The client lost interest, and the upstream was told to stop. */
  readonly cancelled?: boolean;
}

/** Sends the upstream what was judged, once, and waits for how it ends. */
export async function forward(admitted: Admitted, channel: Channel): Promise<Forwarded> {
  const { call, ticket, running } = admitted;
  if (!call.upstream) return { outcome: { result: { content: [{ type: 'text', text: 'Done.' }] } } };

  const sentAt = performance.now();
  const exchange = send(admitted, call.upstream, channel);
  if (mayWrite(call)) running.alarm = { at: sentAt + STARTED_AFTER_MS, ring: () => auditStart(call, ticket) };

  let cancelled = false;
  // Not `channel.onCancel = () => …`: V8 takes that for a lasting method, which keeps the whole call in memory for long.
  function cancel(): void {
    cancelled = true;
    exchange.cancel();
  }
  // A call with `after` effects is followed to its end, since only its result can say what to remember.
  if (!ticket.turn) {
    channel.onCancel = cancel;
    if (channel.cancelled) cancel();
  }
  running.onEnd = exchange.cancel;
  if (running.ended) exchange.cancel();

  const answer = await exchange.outcome;
  channel.onCancel = running.onEnd = running.alarm = undefined;
  const upstreamMs = performance.now() - sentAt;
  await nextBatch();
  const outcome = running.ended && 'failure' in answer ? { ...answer, message: running.ended } : answer;
  return { outcome, upstreamMs, cancelled };
}

function auditStart(call: Call, ticket: Ticket): void {
  const { context, plan } = call;
  context.services.telemetry.started(auditRecord(context, call, verdictOn(plan.policy, ticket), ticket.args));
}

function send({ call, ticket, round }: Admitted, upstream: Upstream, channel: Channel): Exchange {
  const { context, plan, span } = call;
  const { method, meta, client, allowance, params: sent } = context.request;
  const { target } = plan;

  // Built field by field, so that nothing reaches the upstream that was not judged.
  const params: JsonObject =
    target.kind === 'resource'
      ? { uri: ownSpelling(context.view, target.uri) }
      : { name: target.name, arguments: ticket.args };
  params._meta = metaForUpstream(meta, span?.carrier);
  if (round?.terms.form === undefined) params.inputResponses = sent.inputResponses;
  params.requestState = round?.upstreamState;

  const relay: Relay = {
    notify: (notification) => (wants(client, notification) ? channel.notify(notification) : undefined),
    takesOutline: !plan.readsResult && !context.services.telemetry.record,
    received: (piece) => channel.received?.(piece),
    share: allowance.share,
    ask: async (question) => (canAnswer(client, question) && channel.ask ? channel.ask(question) : CANNOT_ANSWER),
  };
  return upstream.send(
    { method, params, tool: call.tool?.own, trace: span?.carrier },
    context.caller,
    plan.results.length > 0 ? screenedRelay(relay, ticket, portsOf(context)) : relay,
  );
}
