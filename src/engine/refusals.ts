import { Overloaded } from '../common/overloaded.ts';
import type { Reason, Refusal } from '../policy/index.ts';
import { StorageFull, StoreUnavailable } from '../store/store.ts';
import { GroupFull } from './group.ts';
import { StateTooLarge } from './state.ts';

export const refusal = (reason: Reason, message: string, more?: Partial<Refusal>): Refusal => ({
  kind: 'refusal',
  reason,
  message,
  ...more,
});

/** The refusal for a failure to read or write state. Any other error is a fault, and is thrown on. */
export function refusalFor(error: unknown): Refusal {
  if (error instanceof StateTooLarge) {
    return refusal('policy_error', `The call cannot be remembered: ${error.message}.`, { detail: error.message });
  }
  if (error instanceof StorageFull || error instanceof GroupFull) {
    return refusal('limit', error.message, { detail: error.message });
  }
  if (error instanceof Overloaded) return refusal('unavailable', error.message, { detail: error.message });
  if (!(error instanceof StoreUnavailable)) throw error;
  return refusal('unavailable', 'The gateway cannot reach its stored state. Try again shortly.', {
    detail: error.message,
  });
}
