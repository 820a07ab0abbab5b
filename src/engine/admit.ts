import { andThen } from '../common/and-then.ts';
import type { Unlock } from '../common/keyed-mutex.ts';
import {
  type Applied,
  applyEffects,
  decide,
  type FactReading,
  isRestrainable,
  mayRestrain,
  type Permit,
  type Plan,
  type Refusal,
} from '../policy/index.ts';
import { Inquiry } from './inquiry.ts';
import { beginTurn, keepTurn, mustWait, releaseTurn, unsettledFor } from './lease.ts';
import { refusal, refusalFor } from './refusals.ts';
import { NOTHING_STORED, type Snapshot } from './state.ts';
import { type Reservation, refundAll, reserveAll } from './tallies.ts';
import { breachOf, digestArguments, hasSameArguments, withoutOwnWrites } from './terms.ts';
import type { Admission, CallInput, ConsentStatus, Grounds, Ports, Question, Refused, Ticket } from './types.ts';

const LONGEST_PAUSE_MS = 50;

const BUSY = refusal('busy', 'Another call in this conversation is still running. Wait for it, then try again.');
const USER_BUSY = refusal('busy', 'Another call of this user is still running. Wait for it, then try again.');
const UNSETTLED = refusal(
  'unsettled',
  'It is not known how the last call of this tool ended: it may have worked. Check what happened, and tell the user, before trying again in a few minutes.',
);

/** A call on which the rules have passed, as of one snapshot. */
interface Permitted extends Grounds {
  readonly permit: Permit;
  readonly inquiry: Inquiry;
}

/** What the attempts at one admission share. */
interface Attempts {
  /** The places that the call holds in this process's queues. */
  readonly unlocks: Unlock[];
  /** The consents that an attempt has used up. They count again only for the very same questions and arguments. */
  spent?: string;
}

/**
 * Judges a call. If it may go, this reserves its limits, uses up its consents, and stores its lease and `before`
 * effects. That commit holds only if the state is still the one that was judged; otherwise the call is judged again.
 */
export async function admit(input: CallInput, ports: Ports): Promise<Admission> {
  const attempts: Attempts = { unlocks: [] };
  let admission: Admission | undefined;
  try {
    admission = await admitInTurn(input, ports, attempts);
  } catch (error) {
    admission = refused(refusalFor(error), {});
  } finally {
    if (admission?.kind !== 'ticket' || !admission.turn) unlockAll(attempts);
  }
  if (admission.kind !== 'refused' || !input.dryRun) return admission;

  // A dry run forwards what it would have refused, but takes nothing for it and remembers nothing of it.
  const interruption = input.interruption?.();
  if (interruption) return refused(interruption, admission);
  const { snapshot, readings, refusal: waived } = admission;
  const nothing = { reservations: [], applied: [], committed: snapshot, startedAt: ports.clock.now() };
  return { kind: 'ticket', input, args: input.args, waived: [waived], snapshot, readings, ...nothing };
}

/** Judges a later round of a call that is still open with its upstream, and so has its ticket already. */
export async function review(input: CallInput, ports: Ports): Promise<Refused | undefined> {
  if (input.dryRun) return undefined;
  try {
    const judged = await judge(input, ports, await loadState(input, ports));
    return 'kind' in judged ? judged : undefined;
  } catch (error) {
    return refused(refusalFor(error), {});
  }
}

async function admitInTurn(input: CallInput, ports: Ports, attempts: Attempts): Promise<Admission> {
  const { plan } = input;
  const { clock, state, limits } = ports;
  const deadline = clock.now() + limits.busyAfter;
  const busy = plan.userTurn ? USER_BUSY : BUSY;
  if (plan.hasAfter) {
    for (const line of plan.userTurn === 'holds' ? (['conversation', 'user'] as const) : (['conversation'] as const)) {
      const unlock = await state.queue(line, deadline - clock.now());
      if (!unlock) return refused(busy, {});
      attempts.unlocks.push(unlock);
    }
  }

  let last: Grounds | undefined;
  for (let tries = 0; ; tries++) {
    const snapshot = await loadState(input, ports);
    if (snapshot?.group) {
      const inTurn = snapshot.others && withGroupTurn(plan);
      if (inTurn) {
        unlockAll(attempts);
        return admitInTurn({ ...input, plan: inTurn }, ports, attempts);
      }
      const joining = state.join(snapshot, plan);
      if (joining) await joining;
    }
    const interruption = input.interruption?.();
    if (interruption) return refused(interruption, { snapshot });
    if (snapshot && mustWait(plan, snapshot, clock.now())) {
      last = undefined;
    } else {
      const judging = judge(input, ports, snapshot, stillFresh(last, snapshot));
      const judged = judging instanceof Promise ? await judging : judging;
      const admission = 'kind' in judged ? judged : await pay(input, ports, judged, attempts);
      if (admission) return admission;
      last = judged;
    }
    if (clock.now() > deadline) return refused(busy, { snapshot });
    await clock.sleep(Math.random() * Math.min(2 ** tries, LONGEST_PAUSE_MS));
  }
}

/**
 * The plan with the user's turn added, if it lacks that and needs it. Calls that set marks and are judged on marks could
 * otherwise all pass at once, each in a conversation of its own.
 */
function withGroupTurn(plan: Plan): Plan | undefined {
  const userTurn = plan.hasAfter ? 'holds' : 'waits';
  return plan.userTurn !== userTurn && mayRestrain(plan) && isRestrainable(plan) ? { ...plan, userTurn } : undefined;
}

/** Reads what the decision and the caller need. Throws `StoreUnavailable` only if the decision needs it. */
function loadState({ plan, alsoLoad }: CallInput, { state }: Ports): Promise<Snapshot | undefined> | undefined {
  const depends = plan.usesConversation || plan.usesUserState || plan.hasAfter || plan.policy.anonymous;
  if (!depends && !alsoLoad && !state.isInGroup) return undefined;
  const loading = state.load(plan.usesUserState || plan.userTurn !== undefined || alsoLoad === 'user');
  return depends ? loading : loading.catch(() => undefined);
}

/** Reuses the last attempt's facts, unless a call has finished since. Otherwise slow facts would lose every race. */
function stillFresh(last: Grounds | undefined, now: Snapshot | undefined): Map<string, FactReading> | undefined {
  const then = last?.snapshot;
  const isSame = then?.record.finished === now?.record.finished && then?.user?.finished === now?.user?.finished;
  return isSame ? last?.readings : undefined;
}

function judge(
  input: CallInput,
  ports: Ports,
  snapshot: Snapshot | undefined,
  known?: Map<string, FactReading>,
): Permitted | Refused | Promise<Permitted | Refused> {
  const { plan, user, conversation, args, earlier, listedName } = input;
  const stored = snapshot?.memory ?? NOTHING_STORED.memory;
  const memory = earlier?.paid ? withoutOwnWrites(stored, earlier.paid) : stored;
  const situation = { user, conversation, memory, now: ports.clock.now(), startedAt: earlier?.startedAt, listedName };
  const inquiry = new Inquiry(situation, ports, known);
  const asked = inquiry.ask<Permit | Refusal>((given) => decide(plan, given, args));
  return andThen(asked, (decision) => weigh(input, decision, inquiry, snapshot));
}

/** Sets the policy's decision against what else stands in the call's way. */
function weigh(
  input: CallInput,
  decision: Permit | Refusal,
  inquiry: Inquiry,
  snapshot: Snapshot | undefined,
): Permitted | Refused {
  const { plan, earlier } = input;
  const { readings } = inquiry;
  const isHidden = decision.kind === 'refusal' && decision.hidden;
  // The obstacle, such as a missing account, may be why a fact is unavailable. It is then the better reason.
  const isRuledOut = decision.kind === 'refusal' && decision.reason !== 'unavailable';
  const ruling = isRuledOut ? decision : (input.obstacle ?? decision);
  const verdict = isHidden ? decision : (input.veto ?? signInFirst(input) ?? ruling);
  if (verdict.kind === 'refusal') return refused(verdict, { snapshot, readings });

  const permitted = { permit: verdict, inquiry, snapshot, readings };
  const breach = earlier?.paid && breachOf(earlier, plan, verdict);
  return breach ? refused(breach, permitted) : permitted;
}

/** Nothing is kept for an anonymous user, nor for a conversation that cannot be found again. */
function signInFirst({ plan, user, stateless }: CallInput): Refusal | undefined {
  if (!user.anonymous || !(plan.usesUserState || (stateless && (plan.usesConversation || plan.hasAfter))))
    return undefined;
  return refusal('role', 'Ask the user to sign in, then try again.', { challenge: { scopes: plan.scopes } });
}

/** Takes a permitted call's limits, consents and turn: all or none. `undefined` if another writer came first. */
async function pay(
  input: CallInput,
  ports: Ports,
  permitted: Permitted,
  attempts: Attempts,
): Promise<Admission | undefined> {
  const { plan, earlier } = input;
  const { permit, inquiry, snapshot = NOTHING_STORED } = permitted;
  const isHeldBack = ({ args }: { args?: string }) => args === undefined || args === digestArguments(permit.args);
  if (plan.hasAfter && unsettledFor(plan, snapshot, ports).some(isHeldBack)) return refused(UNSETTLED, permitted);

  // Limits, consents and `before` effects apply in the first round that is forwarded, and only then.
  const isFirst = !earlier?.paid;
  const waived = [...permit.waived];
  const asks = isFirst && permit.consents.length > 0 && JSON.stringify([permit.consents, digestArguments(permit.args)]);
  const consent = asks && asks !== attempts.spent ? await consentFor(input, ports, permitted, waived) : undefined;
  if (consent?.kind === 'refusal') return refused(consent, permitted);
  if (consent?.kind === 'elicit') return question(input, permitted, consent);

  const before =
    isFirst && plan.hasBefore
      ? await inquiry.ask<Applied | Refusal>((situation) => applyEffects(plan, 'before', situation, permit.args))
      : undefined;
  if (before?.kind === 'refusal') return refused(before, permitted);

  const reserved = isFirst && permit.charges.length > 0 ? await reserveAll(ports.tallies, permit.charges, waived) : [];
  if (!Array.isArray(reserved)) return refused(reserved, permitted);

  let ticket: Ticket | undefined;
  try {
    const interruption = input.interruption?.();
    if (interruption) return refused(interruption, permitted);
    if (consent && !(await consent.spend())) return undefined;
    if (asks) attempts.spent = asks;

    let committed = permitted.snapshot;
    if (before || plan.hasAfter) {
      committed = await begin(input, ports, snapshot, before);
      if (!committed) return undefined;
    } else {
      ports.state.touch(snapshot);
    }
    ticket = issue(input, ports, permitted, attempts, { reserved, waived, before, committed });
    return ticket;
  } finally {
    if (!ticket && reserved.length > 0) await refundAll(ports.tallies, reserved);
  }
}

/** Whether people have agreed to the call. Nobody is asked about one that a limit would refuse anyway. */
async function consentFor(
  { id, plan, earlier, accepted, dryRun }: CallInput,
  { tallies, consents }: Ports,
  { permit, inquiry }: Permitted,
  waived: Refusal[],
): Promise<ConsentStatus | undefined> {
  for (const charge of permit.charges) {
    const overLimit = charge.enforce && (await tallies.check(charge));
    if (overLimit) return overLimit;
  }
  if (dryRun) {
    for (const { kind, rule } of permit.consents) {
      waived.push(
        refusal(kind === 'approve' ? 'approval' : 'confirmation', 'A person would have been asked.', { rule }),
      );
    }
    return undefined;
  }
  if (accepted === false) {
    const rule = permit.consents.find(({ kind }) => kind === 'confirm')?.rule;
    return refusal('confirmation', 'The user did not confirm this call. Do not try again unless they ask.', { rule });
  }
  const confirmed = accepted && earlier && hasSameArguments(earlier, plan, permit) ? earlier.form : undefined;
  return consents.check({ decision: id, plan, situation: inquiry.situation, permit, confirmed });
}

/** Stores the lease and the `before` effects. `undefined` if another writer came first. */
async function begin(
  input: CallInput,
  ports: Ports,
  snapshot: Snapshot,
  before?: Applied,
): Promise<Snapshot | undefined> {
  const { hasAfter } = input.plan;
  const change = hasAfter ? beginTurn(input, snapshot, ports) : {};
  change.memory = before?.memory;
  try {
    return await ports.state.commit(snapshot, change);
  } catch (error) {
    // The commit may have happened, and a lease left behind would mark a call that was never sent as unsettled.
    if (hasAfter) void releaseTurn(input, 'settled', ports);
    throw error;
  }
}

function issue(
  input: CallInput,
  ports: Ports,
  { permit, snapshot, readings, inquiry }: Permitted,
  attempts: Attempts,
  taken: { reserved: Reservation[]; waived: Refusal[]; before?: Applied; committed?: Snapshot },
): Ticket {
  const stopRenewing = input.plan.hasAfter && keepTurn(input, ports);
  const turn = stopRenewing
    ? {
        release(): void {
          stopRenewing();
          unlockAll(attempts);
        },
      }
    : undefined;
  return {
    kind: 'ticket',
    input,
    args: input.dryRun ? input.args : permit.args,
    waived: taken.waived,
    snapshot,
    readings,
    reservations: input.earlier?.paid?.reservations ?? taken.reserved,
    applied: taken.before?.effects ?? [],
    committed: taken.committed,
    startedAt: startOf(inquiry),
    permit,
    turn,
  };
}

function question(
  { plan }: CallInput,
  { permit, snapshot, readings, inquiry }: Permitted,
  { message, form }: { message: string; form: string },
): Question {
  const terms = {
    revision: plan.policy.revision,
    startedAt: startOf(inquiry),
    argsDigest: digestArguments(permit.args),
    form,
  };
  return { kind: 'question', message, terms, snapshot, readings, permit };
}

/** The time that injections read in each round of the call. */
const startOf = ({ situation }: Inquiry): number => situation.startedAt ?? situation.now;

const refused = (why: Refusal, { snapshot, readings, permit }: Grounds): Refused => ({
  kind: 'refused',
  refusal: why,
  snapshot,
  readings,
  permit,
});

function unlockAll({ unlocks }: Attempts): void {
  for (const unlock of unlocks.splice(0)) unlock();
}
