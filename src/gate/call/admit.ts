import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { JsonObject } from '../../mcp/json.ts';
import type { RpcError } from '../../mcp/protocol.ts';
import {
  type Applied,
  applyEffects,
  type Consent,
  type Memory,
  type Permit,
  type Refusal,
} from '../../policy/index.ts';
import { noteRefusal } from '../audit.ts';
import type { ConsentStatus } from '../consents/types.ts';
import { keepAlive, remember } from '../conversation/memory.ts';
import type { Endpoint } from '../endpoint.ts';
import { BUSY, refusal, UNSETTLED } from '../refusals.ts';
import type { Call } from './call.ts';
import { consentFor } from './confirm.ts';
import { type Judgement, judge, recallFor } from './judge.ts';
import { beginLease, isLeased, isUnsettled, releaseLease } from './lease.ts';
import { checkLimits, type Reservation, refund, reserve } from './limits.ts';
import { tollsOf, unmetTolls } from './rounds.ts';

const GONE = refusal('busy', 'The client stopped waiting before the call was forwarded.');
const LONGEST_PAUSE_MS = 50;

/** Leave to forward a call, with what was taken for it. */
export interface Pass {
  kind: 'pass';
  args: JsonObject | undefined;
  reservations: Reservation[];
  /** Whether it holds the conversation's lease, and its `after` effects are to be stored. */
  remembers: boolean;
}

export type Admission =
  | Pass
  | Refusal
  | Extract<ConsentStatus, { kind: 'elicit' }>
  | { kind: 'invalid'; error: RpcError }
  /** A reload came while the call waited. */
  | { kind: 'outdated'; retry: NonNullable<Endpoint['successor']> };

/** The consents that an earlier attempt used up. They count again only if the new state asks for the very same. */
type Spent = { spent?: Consent[] };

/**
 * Judges a call and, if it may go, reserves its limits and stores its lease and `before` effects. That commit holds
 * only if the state is still the one that was judged; otherwise the call is judged again.
 */
export async function admit(call: Call): Promise<Admission> {
  const { visit, plan } = call;
  const deadline = visit.startedAt + visit.endpoint.services.limits.busyAfter;
  const consent: Spent = {};

  for (let attempt = 0; ; attempt++) {
    const snapshot = await recallFor(call);
    if (call.channel.gone) return GONE;
    // A retry's `requestState` is used up by now, so it cannot begin anew.
    if (visit.endpoint.successor && !call.round) return { kind: 'outdated', retry: visit.endpoint.successor };
    if (!(plan.hasAfter && isLeased(snapshot.record))) {
      const admission = await attemptAdmission(call, await judge(call, snapshot), consent);
      if (admission) return admission;
    }
    if (performance.now() > deadline) return BUSY;
    await sleep(Math.random() * Math.min(2 ** attempt, LONGEST_PAUSE_MS));
  }
}

/** `undefined` if another writer came first. */
async function attemptAdmission(call: Call, judgement: Judgement, consent: Spent): Promise<Admission | undefined> {
  const { visit, plan, round } = call;
  const { decision: permit, snapshot, inquiry } = judgement;
  if (permit.kind === 'refusal') return permit;
  if (permit.waived[0]) noteRefusal(call.audit, permit.waived[0], 'would_refuse');

  const mismatch = call.tool && visit.request.checkMirrors?.(call.tool.mirrored);
  if (mismatch) return { kind: 'invalid', ...mismatch };
  if (plan.hasAfter && isUnsettled(call, snapshot.record)) return UNSETTLED;

  // Limits, consent and `before` effects apply in the first round that is forwarded, and only then.
  if (round?.reservations) {
    return unmetTolls(round, permit) ?? begin(call, judgement, permit, snapshot.memory, round.reservations);
  }

  const agreement =
    permit.consents.length > 0 && !isDeepStrictEqual(consent.spent, permit.consents)
      ? ((await checkLimits(call, permit.charges)) ?? (await consentFor(call, permit, inquiry.situation)))
      : undefined;
  if (agreement && agreement.kind !== 'given') return agreement;

  const before = plan.hasBefore
    ? await inquiry.ask<Applied | Refusal>((situation) => applyEffects(plan, 'before', situation, permit.args))
    : undefined;
  if (before?.kind === 'refusal') return before;

  const reservations = permit.charges.length > 0 ? await reserve(call, permit.charges) : [];
  if (!Array.isArray(reservations)) return reservations;

  let pass: Pass | undefined;
  try {
    if (agreement && !(await agreement.spend())) return undefined;
    consent.spent = permit.consents;
    pass = await begin(call, judgement, permit, before?.memory ?? snapshot.memory, reservations);
    return pass;
  } finally {
    if (!pass) await refund(call, reservations);
  }
}

async function begin(
  call: Call,
  { snapshot }: Judgement,
  permit: Permit,
  memory: Memory,
  reservations: Reservation[],
): Promise<Pass | undefined> {
  const { endpoint, place } = call.visit;
  const { hasAfter, hasBefore } = call.plan;
  if (hasAfter || hasBefore) {
    const changes = hasAfter ? beginLease(call, snapshot.record) : undefined;
    const stored = await remember(endpoint, place, snapshot, memory, changes).catch((error: unknown) => {
      // The commit may have happened, and a lease left behind would mark a call that was never sent as unsettled.
      if (hasAfter) void releaseLease(call, 'settled');
      throw error;
    });
    if (!stored) return undefined;
    call.latest = stored;
  } else {
    keepAlive(endpoint, place, snapshot);
  }
  if (call.plan.tolls.length > 0) call.tolls = tollsOf(permit);
  return { kind: 'pass', args: endpoint.policy.enforce ? permit.args : call.args, reservations, remembers: hasAfter };
}
