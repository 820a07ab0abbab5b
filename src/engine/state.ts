import type { Unlock } from '../common/keyed-mutex.ts';
import type { JsonObject } from '../mcp/json.ts';
import {
  type Conversation,
  type Memory,
  marksIn,
  mayRestrain,
  type Plan,
  type Policy,
  restraintsOf,
  type Variable,
} from '../policy/index.ts';
import { decode, update, writeOf } from '../store/records.ts';
import type { Key, Write } from '../store/store.ts';
import { type Allowance, decodeRecords, holdRecords, UNLIMITED } from './allowance.ts';
import type { Backend, ConversationKey } from './backend.ts';
import { Group, type GroupRecord, groupIn, type Others } from './group.ts';
import {
  commitWithShared,
  mergeUserState,
  readShared,
  sharedVariables,
  sharedWrite,
  splitUserState,
} from './shared-state.ts';

/** The one call with `after` effects that may be under way in a conversation, or for a user. */
export interface Lease {
  call: string;
  /** The tool to hold back if the call's outcome stays unknown. Absent if calling it again is harmless. */
  tool?: string;
  until: number;
}

/** A tool that is held back for a while: for any arguments or, given their digest, for just these. */
export interface Unsettled {
  tool: string;
  args?: string;
  until: number;
}

/** The part of a conversation's or a user's record that says whose turn it is. */
export interface TurnRecord {
  lease?: Lease;
  /** The call that last finished, which also makes each finished record differ from the one before. */
  finished?: string;
  unsettled?: Unsettled[];
}

export interface ConversationRecord extends TurnRecord, Pick<Memory, 'step' | 'state'> {
  /** For operators, since the record's key is only a digest. */
  conversation?: Conversation;
  touched?: number;
  /** Replaces the scope towards upstreams and limits, in a conversation that was adopted at sign-in. */
  lineage?: string;
  /** In an anonymous conversation: the user who adopted it. `handed` keeps the record until their copy is stored. */
  adopted?: { by: string; handed?: ConversationRecord };
}

export interface UserRecord extends TurnRecord {
  userState?: JsonObject;
  /** Changes with the state of any conversation in the group, so that calls which race in two of them conflict. */
  groupVersion?: number;
}

/** A conversation's record and, if it was asked for, its user's, as of one moment. */
export interface Snapshot {
  record: ConversationRecord;
  /** The record that holds the user's turn: the shared one, in a policy that includes `userState`. */
  user?: UserRecord;
  memory: Memory;
  /** Present if the state port `isInGroup`. */
  group?: GroupRecord;
  /** Present once a handle has been passed in that group. */
  others?: Others;
  /** The records as they are stored, for compare-and-set: the conversation's, the user's and the shared one. */
  texts: (string | undefined)[];
}

export interface StateChange {
  memory?: Memory;
  record?: Partial<ConversationRecord>;
  user?: TurnRecord;
  /** Lets the state pass `limits.state`, for a note of bounded size that must not be lost. */
  oversize?: boolean;
}

export interface StatePort {
  /** Whether a model could leave this conversation for another, and something of it would have to hold there. */
  readonly isInGroup: boolean;
  /** Keeps to the caller's allowance, unless it is given another. Throws `Overloaded`. */
  load(withUser: boolean, allowance?: Allowance): Promise<Snapshot>;
  /** Stores the change, unless anything in `seen` has changed since it was read. Throws `StateTooLarge`. */
  commit(seen: Snapshot, change: StateChange): Promise<Snapshot | undefined>;
  /** Keeps a conversation that is in use from expiring, though nothing in it changes. */
  touch(seen: Snapshot): void;
  /** Makes the conversation known to its group, if it may hold something by the end of this call. Throws `GroupFull`. */
  join(seen: Snapshot, plan?: Plan): Promise<unknown> | undefined;
  /** Lines up the calls of this process, so that they need not all try the store again and again. */
  queue(line: 'conversation' | 'user' | 'commit', ms: number): Unlock | Promise<Unlock | undefined>;
}

export class StateTooLarge extends Error {}

export const NOTHING_STORED: Snapshot = { record: {}, memory: {}, texts: [undefined] };

const USER_RECORD = 'user';

/** One conversation's records in a store. */
export class StoredState implements StatePort {
  protected readonly backend: Backend;
  protected readonly key: ConversationKey;
  readonly #shared: Variable[];
  readonly isInGroup: boolean;
  readonly #policy: Policy;
  readonly #group: Group | undefined;
  readonly #touchEveryMs: number;
  readonly #lifetimeMs: number;

  constructor(backend: Backend, policy: Policy, key: ConversationKey) {
    const { expiresMs } = policy;
    this.#shared = sharedVariables(policy);
    this.backend = backend;
    this.key = key;
    this.#policy = policy;
    this.#group = key.group && restraintsOf(policy) && new Group(backend, policy, key, key.group);
    this.isInGroup = this.#group !== undefined;
    this.#touchEveryMs = Math.min(expiresMs / 10, backend.touchEveryMs);
    this.#lifetimeMs = Math.ceil(expiresMs + this.#touchEveryMs);
  }

  async load(withUser: boolean, allowance = UNLIMITED): Promise<Snapshot> {
    let texts = await this.#read(withUser);
    const room = holdRecords(allowance, texts);
    if (room) {
      // A call that waits for memory must keep none.
      texts = [];
      await room;
      texts = await this.#read(withUser);
    }
    const decoding = decodeRecords(allowance, texts, () => this.#decode(this.#group ? texts.slice(0, -1) : texts));
    const snapshot = decoding instanceof Promise ? await decoding : decoding;
    if (!this.#group) return snapshot;

    snapshot.group = groupIn(texts.at(-1));
    snapshot.others = await this.#group.others(snapshot.group, allowance);
    if (snapshot.others?.marks.length) snapshot.memory.left = snapshot.others.marks;
    return snapshot;
  }

  /** The texts of a snapshot, and then the group's. */
  #read(withUser: boolean): Promise<Snapshot['texts']> {
    const { partition, name } = this.#recordKey();
    const names = withUser ? [name, this.#userRecord()] : [name];
    if (this.#group) names.push(this.#group.key.name);
    const reading = this.backend.store.read(partition, names);
    if (!withUser || this.#shared.length === 0) return reading;
    const both = Promise.all([reading, readShared(this.backend, this.key.owner)]);
    return both.then(([texts, shared]) => texts.toSpliced(2, 0, shared));
  }

  #decode(texts: Snapshot['texts']): Snapshot {
    const record = decode<ConversationRecord>(texts[0]) ?? {};
    const own = texts.length > 1 ? (decode<UserRecord>(texts[1]) ?? {}) : undefined;
    const shared = texts.length > 2 ? (decode<UserRecord>(texts[2]) ?? {}) : undefined;
    const userState = shared ? mergeUserState(this.#shared, own?.userState, shared.userState) : own?.userState;
    return { record, user: shared ?? own, memory: { step: record.step, state: record.state, userState }, texts };
  }

  commit(seen: Snapshot, change: StateChange): Promise<Snapshot | undefined> {
    return seen.user && this.#shared.length > 0 ? this.#commitWithShared(seen, change) : this.#commitOwn(seen, change);
  }

  async #commitWithShared(seen: Snapshot, change: StateChange): Promise<Snapshot | undefined> {
    const { memory = seen.memory } = change;
    const grew = memory.userState !== seen.memory.userState;
    const { own, shared } = splitUserState(this.#shared, memory.userState, seen.user?.userState);
    const user = { ...seen.user, ...change.user, ...(grew && { userState: shared }) };
    const ownSeen = { ...seen, user: decode<UserRecord>(seen.texts[1]) ?? {} };
    const ownChange = { ...change, user: undefined, memory: grew ? { ...memory, userState: own } : memory };
    let committed: Snapshot | undefined;
    const commitOwn = async (): Promise<boolean> => {
      committed = await this.#commitOwn(ownSeen, ownChange);
      return committed !== undefined;
    };

    let text = seen.texts[2];
    if (grew || change.user) {
      const write = this.#fitting(sharedWrite(this.backend, this.key.owner, text, user), grew && !change.oversize);
      await commitWithShared(this.backend, this.key.owner, write, commitOwn);
      text = write.value;
    } else {
      await commitOwn();
    }
    return committed && { ...committed, user, memory, texts: [...committed.texts, text] };
  }

  #fitting(write: Write, grew: boolean): Write {
    const { limits } = this.backend;
    if (!grew || Buffer.byteLength(write.value ?? '') <= limits.state) return write;
    throw new StateTooLarge(`the state would be larger than ${limits.state} bytes (limits.state)`);
  }

  async #commitOwn(seen: Snapshot, change: StateChange): Promise<Snapshot | undefined> {
    const { store, clock } = this.backend;
    const { partition, owner, conversation } = this.key;
    const { memory = seen.memory } = change;
    const fitting = (write: Write, grew: boolean): Write => this.#fitting(write, grew && !change.oversize);

    const { step, state, userState } = memory;
    const record = Object.assign({ conversation }, seen.record, change.record, { step, state, touched: clock.now() });
    const write = writeOf(store, this.#recordKey(), seen.texts[0], record, this.#lifetimeMs);
    const writes = [fitting(write, memory.state !== seen.memory.state)];

    let { user } = seen;
    if (user) {
      const [name, expected, grew] = [this.#userRecord(), seen.texts[1], userState !== seen.memory.userState];
      const concernsGroup = seen.others !== undefined && state !== seen.memory.state;
      if (grew || change.user || concernsGroup) {
        user = { ...user, ...change.user, userState };
        if (concernsGroup) user.groupVersion = (user.groupVersion ?? 0) + 1;
        const lifetimeMs = name === USER_RECORD ? undefined : this.#lifetimeMs;
        writes.push(fitting(writeOf(store, { partition, name, owner }, expected, user, lifetimeMs), grew));
      } else {
        writes.push({ name, expected, value: expected });
      }
    }
    const isCommitted = await store.commit(partition, writes);
    const { group, others } = seen;
    return isCommitted ? { record, user, memory, group, others, texts: writes.map(({ value }) => value) } : undefined;
  }

  touch({ record }: Snapshot): void {
    const touched = this.backend.clock.now();
    if (record.touched === undefined || touched - record.touched <= this.#touchEveryMs) return;
    // If the store is down, the next call tries again.
    this.updateRecord((current) => current && { ...current, touched }).catch(() => {});
  }

  join({ group, memory }: Snapshot, plan?: Plan): Promise<unknown> | undefined {
    const mayHold = restraintsOf(this.#policy)?.counts || (plan && mayRestrain(plan)) || marksIn(this.#policy, memory);
    return group && mayHold ? this.#group?.join(group, this.lineage()) : undefined;
  }

  queue(line: 'conversation' | 'user' | 'commit', ms: number): Unlock | Promise<Unlock | undefined> {
    const { scope, partition } = this.key;
    return this.backend.locks.lock(line === 'conversation' ? scope : `${line} ${partition} ${this.#userRecord()}`, ms);
  }

  /** Changes the conversation's record alone, whatever it holds by now. */
  updateRecord(
    change: (record: ConversationRecord | undefined) => ConversationRecord | undefined,
  ): Promise<ConversationRecord | undefined> {
    return update(this.backend.store, this.#recordKey(), this.#lifetimeMs, change);
  }

  /** What stands for the conversation in limits. */
  protected lineage(): string {
    return this.key.scope;
  }

  /** An anonymous session's group has a record of its own here, so that strangers do not wait for each other's turns. */
  #userRecord(): string {
    return this.#group?.key.name.replace('group', USER_RECORD) ?? USER_RECORD;
  }

  #recordKey(): Key {
    const { partition, scope, owner } = this.key;
    return { partition, name: `conversation:${scope}`, owner };
  }
}
