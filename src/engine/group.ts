import { Overloaded } from '../common/overloaded.ts';
import { type Conversation, type Memory, marksIn, type Policy } from '../policy/index.ts';
import { cachedDecoder, decode, digest, load, update } from '../store/records.ts';
import type { Key } from '../store/store.ts';
import { type Allowance, decodeRecords, UNLIMITED } from './allowance.ts';
import type { Backend, ConversationKey } from './backend.ts';

/*
 * A group is all the conversations of one user that no client has named, or those of one anonymous session. Once a
 * handle has been passed in it, a model can move between them at will. So each is then judged on the others too (see
 * `policy/starting-over.ts`). The group's record lists only those that might hold something, and none of their state.
 */

/** How long a conversation holds in the others after its last use. */
const HOLDS_MS = 3_600_000;
/** A use is noted only this often, so a conversation may hold this much longer. */
const NOTE_EVERY_MS = 60_000;
const MOST_MEMBERS = 200;
const MOST_STARTS = 1000;

interface Member {
  scope: string;
  conversation: Conversation;
  /** The id under which its limits count. Without it, they count under the scope. */
  lineage?: string;
  usedAt: number;
}

export interface GroupRecord {
  /** The handle that was last passed, and about when. */
  last?: { handle: string; at: number };
  /** How many conversations were started with a new handle, in the hour from `since`. */
  starts?: { since: number; count: number };
  members?: Member[];
  /** When a conversation last found no room among the members. That is harmless only while no handle is passed. */
  overflowAt?: number;
}

/** What the other conversations of a group bring to a call. */
export interface Others {
  marks: Memory[];
  members: Member[];
}

export class GroupFull extends Error {
  constructor() {
    super(
      'This user has had too many conversations in the last hour to take up another. Go on in one that is in use, or ' +
        'tell the user: a client that sends the header Toolgate-Conversation has no such limit.',
    );
  }
}

/** Anonymous callers share a partition, so each `session` of theirs has a group of its own. */
export const groupKey = ({ partition, owner }: ConversationKey, session?: string): Key => ({
  partition,
  owner,
  name: session === undefined ? 'group' : `group:${digest(session)}`,
});

const decodeGroup = cachedDecoder<GroupRecord>();

/** Most calls read a group's record, and few change it. */
export const groupIn = (text: string | undefined): GroupRecord => (text === undefined ? {} : decodeGroup(text));

/** One conversation's group in a store. */
export class Group {
  readonly key: Key;
  readonly #backend: Backend;
  readonly #policy: Policy;
  readonly #conversation: ConversationKey;

  constructor(backend: Backend, policy: Policy, conversation: ConversationKey, key: Key) {
    this.key = key;
    this.#backend = backend;
    this.#policy = policy;
    this.#conversation = conversation;
  }

  /** Notes that a handle is in use. `isNew` counts it as started. Throws `GroupFull`. */
  async notePassed(seen: GroupRecord, handle: string, isNew: boolean): Promise<void> {
    const now = this.#backend.clock.now();
    if (seen.last?.handle === handle && now - seen.last.at < NOTE_EVERY_MS) return;
    await this.#update((record) => {
      let { starts } = record;
      if (isNew && record.last?.handle !== handle) {
        const { since, count } = starts && now - starts.since < HOLDS_MS ? starts : { since: now, count: 0 };
        if (count >= MOST_STARTS) throw new GroupFull();
        starts = { since, count: count + 1 };
      }
      if (this.#holds(record.overflowAt)) throw new GroupFull();
      return { ...record, starts, last: { handle, at: now } };
    });
  }

  /** Makes the conversation a member for the next hour. Throws `GroupFull`. */
  join(seen: GroupRecord, lineage: string): Promise<unknown> | undefined {
    const { scope, conversation } = this.#conversation;
    const now = this.#backend.clock.now();
    const notedAt = seen.members?.find((member) => member.scope === scope)?.usedAt ?? seen.overflowAt;
    if (notedAt !== undefined && now - notedAt < NOTE_EVERY_MS) return undefined;
    return this.#update((record) => {
      const members = this.#othersIn(record, scope);
      if (members.length < MOST_MEMBERS) {
        const joined = { scope, conversation, lineage: lineage === scope ? undefined : lineage, usedAt: now };
        return { ...record, members: [...members, joined] };
      }
      if (record.last) throw new GroupFull();
      return { ...record, overflowAt: now };
    });
  }

  /** `undefined` while no handle has been passed. It takes in the group that the caller had before signing in. */
  async others(seen: GroupRecord, allowance: Allowance): Promise<Others | undefined> {
    const { partition, scope, formerGroup } = this.#conversation;
    const groups: [string, GroupRecord][] = [[partition, seen]];
    if (formerGroup)
      groups.push([formerGroup.partition, (await load<GroupRecord>(this.#backend.store, formerGroup)) ?? {}]);
    if (!groups.some(([, { last }]) => last)) return undefined;

    const others: Others = { marks: [], members: [] };
    for (const [where, record] of groups) {
      const members = this.#othersIn(record, scope);
      if (members.length > 0) others.marks.push(...(await this.#marksOf(where, members, allowance)));
      others.members.push(...members);
    }
    return others;
  }

  /** The members' records may be all that the user has stored, so one call of a group reads them at a time. */
  async #marksOf(partition: string, members: Member[], allowance: Allowance): Promise<Memory[]> {
    const { store, locks, limits } = this.#backend;
    const names = members.map(({ scope }) => `conversation:${scope}`);
    const marks = (text?: string) =>
      decodeRecords(allowance, [text], () => marksIn(this.#policy, decode<Memory>(text) ?? {}) ?? []);
    const read = async () => (await Promise.all((await store.read(partition, names)).map(marks))).flat();
    if (allowance === UNLIMITED) return read();
    const unlock = await locks.lock(`members ${partition} ${this.key.name}`, limits.busyAfter);
    if (!unlock) throw new Overloaded('limits.busyAfter');
    return read().finally(unlock);
  }

  #holds(usedAt: number | undefined): boolean {
    return usedAt !== undefined && this.#backend.clock.now() - usedAt < HOLDS_MS + NOTE_EVERY_MS;
  }

  #othersIn({ members = [] }: GroupRecord, own: string): Member[] {
    return members.filter(({ scope, usedAt }) => scope !== own && this.#holds(usedAt));
  }

  #update(change: (record: GroupRecord) => GroupRecord): Promise<unknown> {
    const { store, clock } = this.#backend;
    const lifetime = ({ last }: GroupRecord): number =>
      Math.max(last ? this.#policy.expiresMs : 0, HOLDS_MS) + NOTE_EVERY_MS;
    return update<GroupRecord>(store, this.key, lifetime, (record = {}) =>
      change(record.last && clock.now() - record.last.at > lifetime(record) ? { ...record, last: undefined } : record),
    );
  }
}
