import { nextBatch } from '../../common/batch.ts';
import type { JsonObject } from '../../mcp/json.ts';
import type { Outcome, Relay, Upstream } from '../../upstream/types.ts';
import { CANNOT_ANSWER, canAnswer, metaForUpstream, wants } from '../relayed.ts';
import { ownSpelling } from '../view/routes.ts';
import type { Pass } from './admit.ts';
import type { Call } from './call.ts';

/** Sends the upstream what was judged, once, and waits for how it ends. */
export async function forward(call: Call, pass: Pass): Promise<Outcome> {
  const { upstream, channel, audit } = call;
  audit.args = pass.args;
  if (!upstream) return { result: { content: [{ type: 'text', text: 'Done.' }] } };

  const sentAt = performance.now();
  const exchange = send(call, upstream, pass.args);
  // A call with `after` effects is followed to its end, since only its result can say what to remember.
  if (!pass.remembers) {
    channel.onCancel = () => {
      audit.result = 'cancelled';
      exchange.cancel();
    };
    if (channel.cancelled) channel.onCancel();
  }

  const outcome = await new Promise<Outcome>((resolve) => {
    call.abandon = () => resolve({ failure: 'unknown', message: 'the gateway had to shut down' });
    exchange.outcome.then(resolve);
  });
  channel.onCancel = undefined;
  audit.upstreamMs = performance.now() - sentAt;
  await nextBatch();
  return outcome;
}

function send(call: Call, upstream: Upstream, args: JsonObject | undefined): ReturnType<Upstream['send']> {
  const { visit, channel, plan, round, span } = call;
  const { method, meta, client } = visit.request;
  const { target } = plan;

  // Built field by field, so that nothing reaches the upstream that was not judged.
  const params: JsonObject =
    target.kind === 'resource' ? { uri: ownSpelling(visit.view, target.uri) } : { name: target.name, arguments: args };
  params._meta = metaForUpstream(meta, span?.carrier);
  if (round?.form === undefined) params.inputResponses = visit.request.params.inputResponses;
  params.requestState = round?.upstreamState;

  const relay: Relay = {
    notify: (notification) => (wants(client, notification) ? channel.notify(notification) : undefined),
    ask: async (question) => (canAnswer(client, question) && channel.ask ? channel.ask(question) : CANNOT_ANSWER),
  };
  return upstream.send({ method, params, tool: call.tool?.own, trace: span?.carrier }, visit.caller, relay);
}
