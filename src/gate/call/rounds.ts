import { createHmac, randomBytes, randomUUID, timingSafeEqual } from 'node:crypto';
import { canonicalJson, type JsonObject } from '../../mcp/json.ts';
import type { Permit, Refusal } from '../../policy/index.ts';
import { sharedSecret, take, update } from '../../store/records.ts';
import type { Key, Store } from '../../store/store.ts';
import { refusal } from '../refusals.ts';
import type { Call } from './call.ts';
import type { Reservation } from './limits.ts';

/** What one round of a call leaves to the next. It stays in the store; the client gets a signed reference. */
export interface Round {
  /** The confirmation form that the gateway showed. */
  form?: string;
  /** Present once a round has been forwarded: the call has paid its limits and had its `before` effects. */
  reservations?: Reservation[];
  /** The limits and consents that it met then. */
  tolls?: string[];
  /** The upstream's own `requestState`. */
  upstreamState?: unknown;
  /** Names a call that some replica still holds open with its upstream. */
  parked?: string;
}

export interface Rounds {
  issue(call: Call, round: Round): Promise<string>;
  /** Works once, and only for the same user, conversation, target and arguments. */
  redeem(call: Call, requestState: string): Promise<Round | undefined>;
}

export function createRounds(store: Store, lifetimeMs: number): Rounds {
  const secret = sharedSecret(store, 'request-state', () => randomBytes(32).toString('base64url'));
  const keyOf = (id: string): Key => ({ partition: `round:${id}`, name: 'round' });

  async function signed({ visit, name, args }: Call, id: string): Promise<string> {
    const { place, request, stranger } = visit;
    const binding = canonicalJson([id, stranger ? place.partition : place.scope, request.method, name, args ?? {}]);
    const signature = createHmac('sha256', await secret()).update(binding);
    return `${id}.${signature.digest('base64url')}`;
  }

  return {
    async issue(call, round) {
      const id = randomUUID();
      await update(store, keyOf(id), lifetimeMs, () => round);
      return signed(call, id);
    },
    async redeem(call, requestState) {
      const [id = ''] = requestState.split('.', 1);
      const [given, expected] = [Buffer.from(requestState), Buffer.from(await signed(call, id))];
      return given.length === expected.length && timingSafeEqual(given, expected) ? take(store, keyOf(id)) : undefined;
    },
  };
}

export async function inputRequired(call: Call, inputRequests: unknown, round: Round): Promise<JsonObject> {
  const requestState = await call.visit.endpoint.services.rounds.issue(call, round);
  return { resultType: 'input_required', inputRequests, requestState };
}

export const tollsOf = ({ charges, consents }: Permit): string[] => [
  ...charges.flatMap(({ rule, by, amount, enforce }) => (enforce ? JSON.stringify([rule.id, by, amount]) : [])),
  ...consents.map(({ kind, rule, text }) => JSON.stringify([kind, rule.id, text])),
];

/** Limits and consents are met once for all rounds, so a later round must not come under others, or larger amounts. */
export function unmetTolls({ tolls = [] }: Round, permit: Permit): Refusal | undefined {
  if (tollsOf(permit).every((toll) => tolls.includes(toll))) return undefined;
  return refusal('condition', 'Things have changed since this call began. Make the call again, from the start.');
}
