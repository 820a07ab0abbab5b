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
  /** The user has just accepted that form, for this very call. */
  confirmed: boolean;
}

export type ConsentStatus =
  /** `spend` uses the agreement up, just before forwarding. It is true for one caller only. */
  | { kind: 'given'; spend(): Promise<boolean> }
  /** Show the user a form with this text, and ask again with `confirmed`. */
  | { kind: 'elicit'; message: string }
  /** Someone has yet to answer on the page, whose link is in the message, or has said no. */
  | Refusal;

export type CheckConsent = (call: ConsentCall) => Promise<ConsentStatus>;
