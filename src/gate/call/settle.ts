import { setTimeout as sleep } from 'node:timers/promises';
import type { JsonObject } from '../../mcp/json.ts';
import { ErrorCode } from '../../mcp/protocol.ts';
import { type Applied, applyEffects, type Refusal } from '../../policy/index.ts';
import { StoreUnavailable } from '../../store/store.ts';
import type { Outcome } from '../../upstream/types.ts';
import { recall, remember, type Snapshot } from '../conversation/memory.ts';
import { inquire } from '../facts.ts';
import { refusal, refusalFor } from '../refusals.ts';
import type { Pass } from './admit.ts';
import type { Call } from './call.ts';
import { endLease, holdsLease, releaseLease } from './lease.ts';
import { type Reservation, refund, refundable } from './limits.ts';

/** How long a result is held back while the store cannot take its effects. */
const STORE_PATIENCE_MS = 5000;
const RETRY_MS = 200;
const LEASE_LOST = refusal('unavailable', 'The call took too long to be recorded.', { detail: 'its lease had lapsed' });

/** `failed` is a definite no from the upstream. After `unknown`, the call may have worked. */
export type Ending = 'ok' | 'input_required' | 'failed' | 'not_sent' | 'unknown';

export interface Settlement {
  kind: 'settlement';
  outcome: Outcome;
  ending: Ending;
  reservations: Reservation[];
  /** Why the call's effects were not stored, though it worked. */
  forgotten?: Refusal;
}

/** Finishes the call's record: gives back what a failed call reserved, or stores the effects of one that worked. */
export async function settle(call: Call, pass: Pass, outcome: Outcome): Promise<Settlement> {
  const { reservations, remembers } = pass;
  const ending = endingOf(outcome);
  const settlement: Settlement = { kind: 'settlement', outcome, ending, reservations };

  if (ending === 'failed' || ending === 'not_sent') {
    const neverForwarded = ending === 'not_sent' && !call.round?.reservations;
    await refund(call, neverForwarded ? reservations : refundable(reservations));
  }
  if (!remembers) return settlement;

  if (ending === 'ok' && 'result' in outcome) settlement.forgotten = await storeEffects(call, pass, outcome.result);
  if (ending !== 'ok' || settlement.forgotten) {
    await releaseLease(call, ending === 'unknown' || settlement.forgotten ? 'unsettled' : 'settled');
  }
  return settlement;
}

function endingOf(outcome: Outcome): Ending {
  if ('failure' in outcome) return outcome.failure;
  if ('error' in outcome) {
    const { code } = outcome.error;
    return code === ErrorCode.methodNotFound || code === ErrorCode.invalidParams ? 'failed' : 'unknown';
  }
  if (outcome.result.resultType === 'input_required') return 'input_required';
  return outcome.result.isError ? 'failed' : 'ok';
}

/** Resolves to the reason if they could not be stored. */
async function storeEffects(call: Call, pass: Pass, result: JsonObject): Promise<Refusal | undefined> {
  const { endpoint, place } = call.visit;
  const { turns, limits } = endpoint.services;
  const giveUpAt = performance.now() + STORE_PATIENCE_MS;
  const withUser = call.latest?.texts.length === 2;

  const attempt = async (known?: Snapshot): Promise<Refusal | 'stored' | 'conflict'> => {
    const snapshot = known ?? (await recall(endpoint, place, withUser));
    call.latest = snapshot;
    if (!holdsLease(call, snapshot.record)) return snapshot.record.finished === call.audit.id ? 'stored' : LEASE_LOST;
    const after = await inquire(call.visit, snapshot.memory, 'fresh').ask<Applied | Refusal>((situation) =>
      applyEffects(call.plan, 'after', situation, pass.args, result),
    );
    if (after.kind === 'refusal') return after;
    const stored = await remember(endpoint, place, snapshot, after.memory, endLease(call, snapshot.record, 'settled'));
    call.latest = stored ?? snapshot;
    return stored ? 'stored' : 'conflict';
  };

  // Calls that contend for one user's state go one by one, rather than all trying again and again.
  const retry = async (): Promise<Refusal | 'stored' | 'conflict'> =>
    (await turns.take(place.partition, limits.busyAfter, () => attempt())) ?? 'conflict';

  for (let first = true; ; first = false) {
    try {
      const ended = await (first ? attempt(call.latest) : retry());
      if (ended !== 'conflict') return ended === 'stored' ? undefined : ended;
    } catch (error) {
      if (!(error instanceof StoreUnavailable) || performance.now() > giveUpAt) return refusalFor(error);
      await sleep(RETRY_MS);
    }
  }
}
