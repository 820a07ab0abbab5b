import { randomUUID } from 'node:crypto';
import {
  type Allowance,
  type ConversationKey,
  conversationKey,
  NOTHING_STORED,
  type Snapshot,
  StoredState,
} from '../../engine/index.ts';
import { ANONYMOUS } from '../../identity/types.ts';
import type { Caller } from '../../upstream/types.ts';
import type { Endpoint } from '../endpoint.ts';

/** Nobody listens on this scope, so what an upstream says after a sign-in cannot reach an anonymous stream. */
export const anonymousLineage = ({ scope }: ConversationKey): string => `anonymous:${scope}`;

/** A caller's conversation in the store. One that began before they signed in is adopted when it is first read. */
export class ConversationState extends StoredState {
  readonly #endpoint: Endpoint;
  readonly #caller: Caller;
  readonly #stateless: boolean;
  readonly #allowance: Allowance;

  /** `load` points `caller.scope` at the upstream sessions and limits that the conversation has inherited. */
  constructor(endpoint: Endpoint, key: ConversationKey, caller: Caller, stateless: boolean, allowance: Allowance) {
    super(endpoint.services, endpoint.policy, key);
    this.#endpoint = endpoint;
    this.#caller = caller;
    this.#stateless = stateless;
    this.#allowance = allowance;
  }

  override async load(withUser: boolean, allowance = this.#allowance): Promise<Snapshot> {
    if (this.#stateless) return NOTHING_STORED;
    let snapshot = await super.load(withUser, allowance);
    const mayAdopt = this.#endpoint.policy.anonymous && !this.#caller.identity.user.anonymous;
    if (mayAdopt && snapshot.texts[0] === undefined && this.key.conversation.source !== 'user') {
      await this.#adopt();
      snapshot = await super.load(withUser, allowance);
    }
    this.#caller.scope = snapshot.record.lineage ?? this.#caller.scope;
    return snapshot;
  }

  protected override lineage(): string {
    return this.#caller.scope;
  }

  /**
   * Takes over the anonymous conversation with the same id, upstream sessions included, unless someone has done so
   * before. The two records cannot change together, so each step can be repeated after a crash.
   */
  async #adopt(): Promise<void> {
    const { policy, conversation, scope } = this.key;
    const key = conversationKey(policy, ANONYMOUS.key, conversation);
    const anonymous = new StoredState(this.backend, this.#endpoint.policy, key);
    const touched = this.backend.clock.now();

    const claimed = await anonymous.updateRecord((record) => {
      if (record?.adopted) return record;
      const handed = { ...record, lineage: anonymousLineage(key) };
      return { touched, lineage: randomUUID(), adopted: { by: scope, handed } };
    });
    const handed = claimed?.adopted?.by === scope ? claimed.adopted.handed : undefined;

    await this.updateRecord((record) => record ?? { ...handed, conversation, touched });
    if (handed) await anonymous.updateRecord((record) => record && { ...record, adopted: { by: scope } });
  }
}
