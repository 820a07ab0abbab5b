import type { JsonObject } from '../mcp/json.ts';
import type { RpcError } from '../mcp/protocol.ts';
import { redactText, type Screening, screen, type UpstreamMessage } from '../policy/index.ts';
import type { Outcome } from '../upstream/types.ts';
import { type FactPort, Inquiry } from './inquiry.ts';
import { NOTHING_STORED } from './state.ts';
import type { Ports, Settlement, Ticket } from './types.ts';

/** Applies the rules on results to one message of a call. They read the state as it was when the call was forwarded. */
export function screenMessage(
  { input, args, committed }: Ticket,
  message: UpstreamMessage,
  ports: Pick<Ports, 'clock' | 'facts' | 'pace'>,
): Screening | Promise<Screening> {
  const { plan, user, conversation, dryRun } = input;
  const { memory } = committed ?? NOTHING_STORED;
  const inquiry = new Inquiry({ user, conversation, memory, now: ports.clock.now() }, ports);
  return inquiry.ask<Screening>((situation) => screen(plan, situation, args, message, dryRun));
}

const NO_FACT = { unavailable: 'no fact is read for a notification' };
const NO_FACTS: FactPort = { read: async () => NO_FACT, recent: () => NO_FACT };

/** The `params` of a notification that the client may get, or `undefined`. It never waits, so the order is kept. */
export function screenNotification(ticket: Ticket, body: JsonObject, { clock }: Ports): JsonObject | undefined {
  const screening = screenMessage(ticket, { kind: 'interim', body }, { clock, facts: NO_FACTS }) as Screening;
  return screening.withheld ? undefined : screening.body;
}

/** What the client may have of the way a call ended, by the rules on results. */
export async function screenOutcome(
  ticket: Ticket,
  outcome: Outcome,
  ports: Ports,
): Promise<Pick<Settlement, 'outcome' | 'withheld' | 'screening'>> {
  const { plan, hasOutputSchema } = ticket.input;
  if ('failure' in outcome) {
    // A failure's message may quote the upstream, and it goes into the audit.
    const redactions = plan.results.flatMap(({ redact }) => redact);
    return { outcome: { ...outcome, message: redactText(outcome.message, redactions) } };
  }
  if ('error' in outcome) {
    const screening = await screenMessage(ticket, { kind: 'error', body: { ...outcome.error } }, ports);
    const error = { message: '', ...screening.body, code: outcome.error.code } as RpcError;
    return { outcome: { ...outcome, error }, withheld: screening.withheld, screening };
  }
  // The upstream's `requestState` stays in the gateway, and must go back as it is.
  const { requestState, ...questions } = outcome.result;
  const asks = questions.resultType === 'input_required';
  const message: UpstreamMessage = asks
    ? { kind: 'interim', body: questions }
    : { kind: 'result', body: outcome.result, hasOutputSchema };
  const screening = await screenMessage(ticket, message, ports);
  const result = asks ? { ...screening.body, requestState } : screening.body;
  return { outcome: { ...outcome, result }, withheld: screening.withheld, screening };
}
