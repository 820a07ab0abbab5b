import type { Identity } from '../../identity/types.ts';
import type { Policy } from '../../policy/index.ts';
import type { Permit, Refusal, Situation, Target } from '../../policy/types.ts';

/** A call that the rules permit once people have agreed to it. */
export interface ConsentCall {
  policy: Policy;
  target: Target;
  identity: Identity;
  situation: Situation;
  permit: Permit;
  /** Whether the client can show the user a form. */
  canElicit: boolean;
  /** The `form` that the user has just accepted, for this very call. It counts only if it is still what would be asked. */
  confirmed?: string;
}

export type ConsentStatus =
  /** `spend` uses the agreement up, just before forwarding. It is true for one caller only. */
  | { kind: 'given'; spend(): Promise<boolean> }
  /** Show the user a form with this text, and ask again with `form`, a short digest, as `confirmed`. */
  | { kind: 'elicit'; message: string; form: string }
  /** Someone has yet to answer on the page, whose link is in the message, or has said no. */
  | Refusal;

export type CheckConsent = (call: ConsentCall) => Promise<ConsentStatus>;
