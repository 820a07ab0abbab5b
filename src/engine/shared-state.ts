import type { JsonObject } from '../mcp/json.ts';
import type { Policy, Variable } from '../policy/index.ts';
import { LOST } from '../policy/memory.ts';
import { decode, writeOf } from '../store/records.ts';
import { type Key, StorageFull, StoreUnavailable, type Write } from '../store/store.ts';
import type { Backend, ConversationKey } from './backend.ts';

/*
 * The `userState` of included files belongs to no one policy, so it lies in a partition of its own, and cannot change in
 * one commit with a conversation. It is written first, marked as pending. Then the conversation is written, and the mark
 * is removed or the write undone. Readers wait while it is marked. After a crash the mark lapses and the write stands,
 * so a mark such as `tainted` is never lost.
 */

const PENDING_MS = 5000;
const POLL_MS = 5;

/** One user's variables from all included files, each under `FILE/VARIABLE`. The user's turn is kept here too. */
export interface SharedRecord {
  userState?: JsonObject;
  pendingUntil?: number;
}

/** Holds what a user has in common among the policies that include a file. */
export const sharedPartition = (owner: string): string => `shared:${owner}`;

const sharedByPolicy = new WeakMap<Policy, Variable[]>();

/** The `userState` that a policy has from the files that it includes. */
export function sharedVariables(policy: Policy): Variable[] {
  const variables = sharedByPolicy.get(policy) ?? [...policy.userState.values()].filter(({ include }) => include);
  sharedByPolicy.set(policy, variables);
  return variables;
}

/** Stands for all the conversations that a change of `userState` in this one concerns. */
export const userAudience = (policy: Policy, { partition, owner }: ConversationKey): string =>
  sharedVariables(policy).length > 0 ? sharedPartition(owner) : partition;

const sharedKey = (owner: string): Key => ({ partition: sharedPartition(owner), name: 'user', owner });

const storedName = ({ include, name }: Variable): string => `${include?.name}/${name}`;

/** `to` with each named value of `from`, and what lost effects have noted of it. A value that `from` lacks is removed. */
function copy(from: JsonObject = {}, to: JsonObject = {}, names: [from: string, to: string][]): JsonObject {
  const take = (source: JsonObject, target: JsonObject): JsonObject => {
    const taken = names.map(([name, newName]) => [newName, Object.hasOwn(source, name) ? source[name] : undefined]);
    const entries = Object.entries({ ...target, ...Object.fromEntries(taken) });
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  };
  const lost = take((from[LOST] ?? {}) as JsonObject, (to[LOST] ?? {}) as JsonObject);
  return { ...take(from, to), [LOST]: Object.keys(lost).length > 0 ? lost : undefined };
}

/** A policy's own `userState` with the shared one. A variable that has moved to an included file keeps its value. */
export function mergeUserState(variables: Variable[], own?: JsonObject, shared: JsonObject = {}): JsonObject {
  const stored = variables.filter((each) => storedName(each) in { ...shared, ...(shared[LOST] as JsonObject) });
  return copy(
    shared,
    own,
    stored.map((variable) => [storedName(variable), variable.name]),
  );
}

/** The reverse of `mergeUserState`. What `shared` holds for other files stays. */
export function splitUserState(variables: Variable[], merged?: JsonObject, shared?: JsonObject) {
  return {
    own: copy(
      {},
      merged,
      variables.map(({ name }) => [name, name]),
    ),
    shared: copy(
      merged,
      shared,
      variables.map((variable) => [variable.name, storedName(variable)]),
    ),
  };
}

/** The record's text, once no write of it is pending. */
export async function readShared({ store, clock }: Backend, owner: string): Promise<string | undefined> {
  const { partition, name } = sharedKey(owner);
  for (let pause = POLL_MS; ; pause = Math.min(2 * pause, 100)) {
    const [text] = await store.read(partition, [name]);
    const isPending = text?.includes('"pendingUntil"') && (decode<SharedRecord>(text)?.pendingUntil ?? 0) > clock.now();
    if (!isPending) return text;
    await clock.sleep(pause * Math.random());
  }
}

/** The write that replaces the shared record. */
export const sharedWrite = (
  { store }: Backend,
  owner: string,
  expected: string | undefined,
  record: SharedRecord,
): Write => writeOf(store, sharedKey(owner), expected, { ...record, pendingUntil: undefined });

/** Does `write` and `commitOthers` both, or neither if either finds that its records have changed. */
export async function commitWithShared(
  { store, clock }: Backend,
  owner: string,
  write: Write,
  commitOthers: () => Promise<boolean>,
): Promise<boolean> {
  const key = sharedKey(owner);
  const record = { ...decode<SharedRecord>(write.value), pendingUntil: clock.now() + PENDING_MS };
  const pending = writeOf(store, key, write.expected, record);
  if (!(await store.commit(key.partition, [pending]))) return false;
  let value = write.value;
  try {
    if (await commitOthers()) return true;
    value = write.expected;
    return false;
  } catch (error) {
    // Only if the store has failed may the other records have been written.
    if (error instanceof StorageFull || !(error instanceof StoreUnavailable)) value = write.expected;
    throw error;
  } finally {
    await store.commit(key.partition, [{ name: key.name, expected: pending.value, value }]).catch(() => {});
  }
}
