import { atOnce } from '../common/fair-share.ts';
import type { JsonObject } from '../mcp/json.ts';
import { ErrorCode } from '../mcp/protocol.ts';
import {
  type Applied,
  alternativeTo,
  applyEffects,
  type Decision,
  decide,
  type FactReading,
  loseEffects,
  type Memory,
  type Refusal,
  type Situation,
  setsMarks,
} from '../policy/index.ts';
import { StorageFull, StoreUnavailable } from '../store/store.ts';
import type { Outcome } from '../upstream/types.ts';
import { UNLIMITED } from './allowance.ts';
import { Inquiry } from './inquiry.ts';
import { type Aftermath, endTurn, holdsTurn, releaseTurn } from './lease.ts';
import { refusal, refusalFor } from './refusals.ts';
import { screenOutcome } from './screening.ts';
import { NOTHING_STORED, type Snapshot, StateTooLarge } from './state.ts';
import { refundAll, refundable } from './tallies.ts';
import { digestArguments } from './terms.ts';
import type { Ending, Ports, Settlement, Terms, Ticket } from './types.ts';

/** How long a result is held back while the store cannot take its effects. */
const STORE_PATIENCE_MS = 5000;
const RETRY_MS = 200;
/** The longest value that is noted of effects for which there was no room. */
const SHORT_NOTE = 1024;

const LEASE_LOST = refusal('unavailable', 'The call took too long to be recorded.', { detail: 'its lease had lapsed' });
const UNRECORDED =
  'The call worked, but the gateway could not record it, so its result is withheld. Do not repeat a call that changes something.';

/** What became of a call's `after` effects. With an `effectsError` and nothing `committed`, they have left no trace. */
type Recording = Pick<Settlement, 'applied' | 'committed' | 'effectsError'>;

/**
 * Ends a ticket's life, in three stages. It gives back what a failed call reserved. It stores the effects of one that
 * worked, and gives its turn up. Then it decides what the client may have of the result.
 */
export async function settle(ticket: Ticket, outcome: Outcome, ports: Ports): Promise<Settlement> {
  const { input, reservations, turn } = ticket;
  const ending = endingOf(outcome);
  let recording: Recording = { applied: [], committed: ticket.committed };
  try {
    if (ending === 'failed' || ending === 'not_sent') {
      const neverForwarded = ending === 'not_sent' && !input.earlier?.paid;
      await refundAll(ports.tallies, neverForwarded ? reservations : refundable(reservations));
    }
    if (turn && ending === 'ok' && 'result' in outcome) recording = await recordEffects(ticket, outcome.result, ports);
    else if (turn) await releaseTurn(input, ending === 'unknown' ? 'unsettled' : 'settled', ports);
  } finally {
    turn?.release();
  }
  const { applied, committed, effectsError } = recording;
  const withheld = withheldForEffects(ticket, recording, ports);
  // Rules on results come last: effects and limits were decided on the unchanged result.
  const screened =
    withheld || input.plan.results.length === 0 ? { outcome, withheld } : await screenOutcome(ticket, outcome, ports);
  // A question that is withheld has no next round, and an action without its effects has done nothing.
  if (screened.withheld && (ending === 'input_required' || isAction(ticket)))
    await refundAll(ports.tallies, refundable(reservations));
  return { kind: 'settlement', ticket, ending, applied, committed, effectsError, ...screened };
}

/** Gives back what the rounds of a call have reserved, once it is certain that they will never lead to a result. */
export const abandon = ({ paid }: Terms, { tallies }: Pick<Ports, 'tallies'>): Promise<void> =>
  refundAll(tallies, refundable(paid?.reservations ?? []));

function endingOf(outcome: Outcome): Ending {
  if ('failure' in outcome) return outcome.failure;
  if ('error' in outcome) {
    const { code } = outcome.error;
    return code === ErrorCode.methodNotFound || code === ErrorCode.invalidParams ? 'failed' : 'unknown';
  }
  if (outcome.result.resultType === 'input_required') return 'input_required';
  return outcome.result.isError ? 'failed' : 'ok';
}

/** Why the client gets no result of a call whose effects were not stored, if that is so. */
function withheldForEffects(ticket: Ticket, { effectsError, committed }: Recording, ports: Ports): Refusal | undefined {
  if (!effectsError || ticket.input.dryRun) return undefined;
  if (isAction(ticket)) return effectsError;
  // The model must not hold a result while a guard passes that this result would have stopped.
  const { situation } = inquiryOn(ticket, ticket.committed ?? NOTHING_STORED, ports);
  if (committed || !setsMarks(ticket.input.plan, situation)) return undefined;
  return refusal('unavailable', UNRECORDED, { detail: effectsError.detail });
}

/** Stores the `after` effects or, failing that, a note of what they might have written. Either ends the turn. */
async function recordEffects(ticket: Ticket, result: JsonObject, ports: Ports): Promise<Recording> {
  const { state, clock, limits } = ports;
  // Facts are read once. A renewal of the lease is a conflict too, and a slow fact would never get past it.
  const readings = new Map<string, FactReading>();
  let known = ticket.committed;
  let noRoom: Refusal | undefined;
  let giveUpAt: number | undefined;

  for (; ; known = undefined) {
    const unlock = known ? undefined : await state.queue('commit', limits.busyAfter);
    try {
      // Only the first attempt waits for the user's share. One that waits long always loses to a renewal.
      const snapshot = known ?? (await state.load(ticket.committed?.user !== undefined, UNLIMITED));
      const reach = known ? ports : { ...ports, pace: atOnce };
      const recording = await tryToRecord(ticket, result, reach, { snapshot, readings, noRoom });
      if (recording) return recording;
      continue;
    } catch (error) {
      const effectsError = refusalFor(error);
      if (!noRoom && (error instanceof StateTooLarge || error instanceof StorageFull)) {
        noRoom = effectsError;
        continue;
      }
      giveUpAt ??= clock.now() + STORE_PATIENCE_MS;
      if (!(error instanceof StoreUnavailable) || clock.now() > giveUpAt) {
        void releaseTurn(ticket.input, 'unsettled', ports);
        return { applied: [], effectsError };
      }
    } finally {
      unlock?.();
    }
    await clock.sleep(RETRY_MS);
  }
}

/** `undefined` if another writer came first. */
async function tryToRecord(
  ticket: Ticket,
  result: JsonObject,
  ports: Ports,
  { snapshot, readings, noRoom }: { snapshot: Snapshot; readings: Map<string, FactReading>; noRoom?: Refusal },
): Promise<Recording | undefined> {
  const { input, permit } = ticket;
  const { plan } = input;
  const inquiry = inquiryOn(ticket, snapshot, ports, readings);
  const hasLease = holdsTurn(input, snapshot);
  // A mark holds in other conversations for an hour from now, however long the call took.
  if (snapshot.group) await ports.state.join(snapshot, plan);
  // An earlier attempt's commit threw, but the store had applied it.
  if (!hasLease && snapshot.record.finished === input.id) return { applied: [], committed: snapshot };

  const after =
    (hasLease ? noRoom : LEASE_LOST) ??
    (await inquiry.ask<Applied | Refusal>((situation) => applyEffects(plan, 'after', situation, permit?.args, result)));
  if (after.kind === 'applied') {
    const change = endTurn(input, snapshot, 'settled', ports);
    change.memory = after.memory;
    const committed = await ports.state.commit(snapshot, change);
    return committed && { applied: after.effects, committed };
  }

  const lose = (situation: Situation) => loseEffects(plan, situation, permit?.args, result, noRoom && SHORT_NOTE);
  const lost = isAction(ticket) ? undefined : await inquiry.ask<Applied | Refusal>(lose);
  const memory = lost?.kind === 'applied' ? lost.memory : snapshot.memory;
  const how = hasLease ? await aftermathOfLoss(ticket, memory, ports) : 'unsettled';
  const change = { ...endTurn(input, snapshot, how, ports), memory, oversize: noRoom !== undefined };
  const committed = await ports.state.commit(snapshot, change);
  return committed && { applied: [], committed, effectsError: after };
}

/** If the lost effects might have stopped the very same call, as an emptied cart stops a checkout, that is held back. */
async function aftermathOfLoss(ticket: Ticket, memory: Memory, ports: Ports): Promise<Aftermath> {
  const { input, permit, readings } = ticket;
  // Uses the facts that the call was judged on, so that only its effects can change the decision.
  const inquiry = inquiryOn(ticket, { memory: alternativeTo(memory) }, ports, readings);
  const again = await inquiry.ask<Decision>((situation) => decide(input.plan, situation, input.args));
  return again.kind === 'permit' ? 'settled' : { args: digestArguments(permit?.args) };
}

/** An action is nothing but its effects. */
const isAction = ({ input: { plan } }: Ticket): boolean => plan.target.kind === 'tool' && !plan.target.upstream;

const inquiryOn = (
  { input: { user, conversation } }: Ticket,
  { memory }: Pick<Snapshot, 'memory'>,
  ports: Ports,
  readings?: Map<string, FactReading>,
): Inquiry => new Inquiry({ user, conversation, memory, now: ports.clock.now() }, ports, readings);
