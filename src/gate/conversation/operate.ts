import { randomUUID } from 'node:crypto';
import type { JsonObject } from '../../mcp/json.ts';
import { currentStep, editMemory, type Memory, readMemory } from '../../policy/index.ts';
import { isLeased, unsettledTools } from '../call/lease.ts';
import { stateChanged } from '../changes.ts';
import type { Endpoint } from '../endpoint.ts';
import { type Place, placeOf } from './locate.ts';
import { recall, remember, type Snapshot } from './memory.ts';

/** Whose state an operator means. With no `conversation`: the user's own, which calls that name none fall back to. */
export interface Holder {
  endpoint: Endpoint;
  user: string;
  issuer: string;
  userKey: string;
  conversation?: string;
}

export interface Edit {
  step?: string;
  state?: JsonObject;
  userState?: JsonObject;
  /** Lets tools whose last outcome is unknown be called again. */
  settle?: boolean;
}

export interface StateReport {
  policy: string;
  user: string;
  conversation: string;
  /** False for a conversation in which nothing has been remembered, whose values are the initial ones. */
  stored: boolean;
  step?: string;
  state: JsonObject;
  userState: JsonObject;
  /** Whether a call with `after` effects is under way. */
  busy: boolean;
  unsettled: { tool: string; until: string }[];
}

/** An edit that does not fit the policy. */
export class BadEdit extends Error {}

export async function getState(holder: Holder): Promise<StateReport> {
  const snapshot = await recall(holder.endpoint, placeFor(holder), true);
  audit(holder, 'state/get', snapshot, snapshot);
  return report(holder, snapshot);
}

/** Throws `BadEdit` and `StateTooLarge`. */
export function setState(holder: Holder, { settle = false, ...edit }: Edit): Promise<StateReport> {
  const names = (prefix: string, values: JsonObject = {}): string[] => Object.keys(values).map((name) => prefix + name);
  const changed = [
    ...names('state.', edit.state),
    ...names('userState.', edit.userState),
    ...(settle ? ['unsettled'] : []),
  ];
  return change(holder, { method: 'state/set', detail: changed.join(', ') || undefined, settle }, (memory) => {
    try {
      return editMemory(holder.endpoint.policy, memory, edit);
    } catch (error) {
      throw new BadEdit((error as Error).message);
    }
  });
}

/** Starts a conversation over or, if none is named, forgets the user's state too. Limits keep their counts. */
export const resetState = (holder: Holder): Promise<StateReport> =>
  change(holder, { method: 'state/reset', settle: true }, ({ userState }) =>
    holder.conversation === undefined ? {} : { userState },
  );

async function change(
  holder: Holder,
  { method, detail, settle }: { method: string; detail?: string; settle: boolean },
  edit: (memory: Memory) => Memory,
): Promise<StateReport> {
  const { endpoint } = holder;
  const place = placeFor(holder);
  for (;;) {
    const seen = await recall(endpoint, place, true);
    // A call under way keeps its lease, and its effects apply on top of the edit.
    const settled = { unsettled: undefined, lease: isLeased(seen.record) ? seen.record.lease : undefined };
    const stored = await remember(endpoint, place, seen, edit(seen.memory), settle ? settled : {});
    if (!stored) continue;
    audit(holder, method, seen, stored, detail);
    const audience = stored.memory.userState === seen.memory.userState ? place.scope : place.partition;
    await endpoint.services.bus.emit(stateChanged(audience), {});
    return report(holder, stored);
  }
}

const placeFor = ({ endpoint, user, userKey, conversation }: Holder): Place =>
  placeOf(
    endpoint,
    userKey,
    conversation === undefined ? { id: user, source: 'user' } : { id: conversation, source: 'client' },
  );

function report({ endpoint, user, conversation = user }: Holder, { record, memory, texts }: Snapshot): StateReport {
  const busy = isLeased(record);
  const unsettled = unsettledTools(endpoint, busy ? { ...record, lease: undefined } : record);
  return {
    policy: endpoint.policy.name,
    user,
    conversation,
    stored: texts[0] !== undefined,
    ...readMemory(endpoint.policy, memory),
    busy,
    unsettled: unsettled.map(({ tool, until }) => ({ tool, until: new Date(until).toISOString() })),
  };
}

function audit(holder: Holder, method: string, before: Snapshot, after: Snapshot, detail?: string): void {
  const { policy, services } = holder.endpoint;
  const { conversation } = placeFor(holder);
  const [step, nextStep] = [before, after].map(({ memory }) => currentStep(policy, memory));
  services.telemetry.decided({
    id: randomUUID(),
    time: Date.now(),
    policy: policy.name,
    revision: policy.revision,
    user: holder.user,
    issuer: holder.issuer,
    conversation: conversation.id,
    conversationSource: conversation.source,
    client: 'admin',
    method,
    step,
    nextStep: nextStep === step ? undefined : nextStep,
    outcome: 'allowed',
    detail,
    durationMs: 0,
  });
}
