import type { Plan } from '../policy/index.ts';
import { UNLIMITED } from './allowance.ts';
import type { Snapshot, StateChange, TurnRecord, Unsettled } from './state.ts';
import type { CallInput, Ports } from './types.ts';

/*
 * Calls with `after` effects take turns, across replicas. A turn is a lease in the conversation's record, and for some
 * calls in the user's too. So taking it and checking what was judged are one commit, and so are giving it up and storing
 * the effects. A lease that nobody gave up stands for a call whose outcome is unknown.
 */

const LEASE_MS = 9000;
const RENEW_MS = 2500;
const RELEASE_RETRY_MS = 500;
const RELEASE_TRIES = 120;

/** What to hold back once the turn ends: nothing, the tool, or only a repeat with the arguments of this digest. */
export type Aftermath = 'settled' | 'unsettled' | { args: string };

export const isLeased = ({ lease }: TurnRecord, now: number): boolean => lease !== undefined && lease.until > now;

/** Whether another call holds a turn that this one needs. */
export const mustWait = ({ hasAfter, userTurn }: Plan, { record, user }: Snapshot, now: number): boolean =>
  (hasAfter && isLeased(record, now)) || (userTurn !== undefined && user !== undefined && isLeased(user, now));

export const holdsTurn = ({ id, plan }: CallInput, snapshot: Snapshot): boolean =>
  turnsOf(plan, snapshot).every(({ lease }) => lease?.call === id);

/** The tools that are held back. The tool of a lease that has run out is one of them. */
export function unsettledIn({ unsettled = [], lease }: TurnRecord, now: number, unsettledFor: number): Unsettled[] {
  const hasLapsed = lease?.tool !== undefined && lease.until <= now;
  const lapsed = hasLapsed ? [{ tool: lease.tool ?? '', until: lease.until + unsettledFor }] : [];
  return [...unsettled, ...lapsed].filter(({ until }) => until > now);
}

/** What is held back of this call's tool, because an earlier call of it ended in an unknown way. */
export function unsettledFor(plan: Plan, snapshot: Snapshot, { clock, limits }: Ports): Unsettled[] {
  const turns = turnsOf(plan, snapshot).filter(({ lease, unsettled }) => lease ?? unsettled);
  return turns
    .flatMap((turn) => unsettledIn(turn, clock.now(), limits.unsettledFor))
    .filter(({ tool }) => tool === riskyTool(plan));
}

/** The change that takes the turn, once any other lease has lapsed. */
export function beginTurn({ id, plan }: CallInput, snapshot: Snapshot, { clock, limits }: Ports): StateChange {
  const now = clock.now();
  const lease = { call: id, tool: riskyTool(plan), until: now + LEASE_MS };
  return changeTurns(plan, snapshot, (turn) => ({
    lease,
    unsettled: orNone(unsettledIn(turn, now, limits.unsettledFor)),
  }));
}

/** The change that gives the turn up. A call that has lost its lease can still be marked as unsettled. */
export function endTurn({ id, plan }: CallInput, snapshot: Snapshot, how: Aftermath, ports: Ports): StateChange {
  const [now, tool] = [ports.clock.now(), riskyTool(plan)];
  const args = typeof how === 'object' ? how.args : undefined;
  const added = how === 'settled' || tool === undefined ? [] : [{ tool, args, until: now + ports.limits.unsettledFor }];
  return changeTurns(plan, snapshot, (turn) => {
    const unsettled = orNone([...(turn.unsettled ?? []).filter(({ until }) => until > now), ...added]);
    return turn.lease?.call === id ? { lease: undefined, finished: id, unsettled } : { unsettled };
  });
}

/**
 * Gives the turn up with no effects. While the store is down it keeps trying in the background, since a lease left
 * behind would mark a call whose outcome is known as unsettled.
 */
export async function releaseTurn(
  input: CallInput,
  how: Aftermath,
  ports: Ports,
  tries = RELEASE_TRIES,
): Promise<void> {
  await updateTurn(input, ports, (snapshot) => {
    const { lease, finished } = snapshot.record;
    const isOpen = lease?.call === input.id || (how !== 'settled' && finished !== input.id);
    return isOpen ? endTurn(input, snapshot, how, ports) : undefined;
  }).catch(() => {
    if (tries > 1) void ports.clock.sleep(RELEASE_RETRY_MS).then(() => releaseTurn(input, how, ports, tries - 1));
  });
}

/** Renews the lease until the returned function is called. A renewal that fails is made up for by the next. */
export function keepTurn(input: CallInput, ports: Ports): () => void {
  const renewal = (snapshot: Snapshot): StateChange | undefined => {
    const lease = { call: input.id, tool: riskyTool(input.plan), until: ports.clock.now() + LEASE_MS };
    return holdsTurn(input, snapshot) ? changeTurns(input.plan, snapshot, () => ({ lease })) : undefined;
  };
  return ports.clock.repeat(RENEW_MS, () => updateTurn(input, ports, renewal).catch(() => {}));
}

async function updateTurn(
  { plan }: CallInput,
  { state }: Ports,
  changeOf: (snapshot: Snapshot) => StateChange | undefined,
): Promise<void> {
  for (;;) {
    // A lease must not lapse behind the user's other work.
    const snapshot = await state.load(plan.userTurn === 'holds', UNLIMITED);
    const change = changeOf(snapshot);
    if (!change || (await state.commit(snapshot, change))) return;
  }
}

const turnsOf = ({ userTurn }: Plan, { record, user = {} }: Snapshot): TurnRecord[] =>
  userTurn === 'holds' ? [record, user] : [record];

function changeTurns(plan: Plan, snapshot: Snapshot, change: (turn: TurnRecord) => TurnRecord): StateChange {
  const [record, user] = turnsOf(plan, snapshot).map(change);
  return { record, user };
}

/** The tool's name, unless calling it twice is harmless. An action does nothing but its effects. */
function riskyTool({ target }: Plan): string | undefined {
  if (target.kind !== 'tool' || target.upstream === undefined) return undefined;
  const { readOnlyHint, idempotentHint } = target.annotations ?? {};
  return readOnlyHint === true || idempotentHint === true ? undefined : `${target.upstream}/${target.name}`;
}

const orNone = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);
