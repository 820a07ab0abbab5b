import type { Config } from '../../config/schema.ts';
import type { Identity } from '../../identity/types.ts';
import type { Policy } from '../../policy/index.ts';
import type { Permit, Refusal, Situation, Target } from '../../policy/types.ts';
import type { Store } from '../../store/store.ts';
import type { Telemetry } from '../../telemetry/types.ts';

export interface ConsentsOptions {
  store: Store;
  telemetry: Telemetry;
  publicUrl: string;
  /** The configuration now in force. */
  config(): Config;
  /** The policy of this name now in force. */
  policy(name: string): Policy | undefined;
}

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
