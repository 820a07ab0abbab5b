import type { Limits } from '../config/limits.ts';
import type { JsonObject } from '../mcp/json.ts';
import type {
  Conversation,
  Effect,
  FactReading,
  Permit,
  Plan,
  Refusal,
  Screening,
  Situation,
  User,
} from '../policy/index.ts';
import type { Outcome } from '../upstream/types.ts';
import type { Clock } from './backend.ts';
import type { InquiryPorts } from './inquiry.ts';
import type { Snapshot, StatePort } from './state.ts';
import type { Reservation, TallyPort } from './tallies.ts';

/** One round of one call of a tool, a prompt or a resource. */
export interface CallInput {
  /** The decision's id. It also names the call's lease. */
  readonly id: string;
  readonly plan: Plan;
  readonly user: User;
  readonly conversation: Conversation;
  /** As the client sent them. */
  readonly args: JsonObject | undefined;
  /** Nothing is refused and nobody is asked. What would have been is noted as `waived`. */
  readonly dryRun: boolean;
  /** State that the caller wants back, for a hint, even if the decision does not read it. */
  readonly alsoLoad?: 'conversation' | 'user';
  /** The caller cannot return to this conversation, so nothing can be remembered in it. */
  readonly stateless?: boolean;
  /** A reason to refuse that lies outside the policy, such as a conversation id that cannot be used. */
  readonly veto?: Refusal;
  /** Why the call could not be sent, such as a missing account. A refusal by the rules comes before it. */
  readonly obstacle?: Refusal;
  /** What the round before left, if this is a retry after `input_required`. */
  readonly earlier?: Terms;
  /** Whether the user accepted the form of the round before. Absent if they gave no answer. */
  readonly accepted?: boolean;
  /** The tool is listed with an output schema, which a result that is cut has to fit. */
  readonly hasOutputSchema?: boolean;
  readonly listedName?: Situation['listedName'];
  /** Asked after each wait. A refusal ends the call before it takes anything, even in a dry run. */
  interruption?(): Refusal | undefined;
}

/** All that the engine knows of the outside, for one conversation. Each port may throw `StoreUnavailable`. */
export interface Ports extends InquiryPorts {
  state: StatePort;
  tallies: TallyPort;
  consents: ConsentPort;
  clock: Clock;
  limits: Pick<Limits, 'busyAfter' | 'unsettledFor'>;
}

/** A call that the rules permit once people have agreed to it. */
export interface ConsentQuery {
  /** The id of the call's audit line. */
  decision: string;
  plan: Plan;
  situation: Situation;
  permit: Permit;
  /** The `form` that the user has just accepted, for these very arguments. It counts only if it would still be asked. */
  confirmed?: string;
}

export type ConsentStatus =
  /** `spend` uses the agreement up, just before forwarding. It is true for one caller only. */
  | { kind: 'given'; spend(): Promise<boolean> }
  /** Show the user a form with this text, and ask again with `form`, a short digest, as `confirmed`. */
  | { kind: 'elicit'; message: string; form: string }
  /** Someone has yet to answer on the page, whose link is in the message, or has said no. */
  | Refusal;

export interface ConsentPort {
  check(query: ConsentQuery): Promise<ConsentStatus>;
}

/** The part of a ticket or a question that is stored between rounds. `breachOf` checks a later round against it. */
export interface Terms {
  /** The policy's revision. This and the digest are empty in a round that 0.1.0 stored. */
  readonly revision: string;
  /** When the first round began. */
  readonly startedAt: number;
  /** Of the arguments that were judged, injected ones included. */
  readonly argsDigest: string;
  /** The confirmation form that was shown. */
  readonly form?: string;
  /** Present once a round has been forwarded: what the call has paid and done, once for all its rounds. */
  readonly paid?: Payment;
}

export interface Payment {
  readonly reservations: Reservation[];
  /** Its limits, consents and `before` effects, each as a text to compare. */
  readonly obligations: string[];
  /** What its `before` effects wrote, so that later rounds are judged without that. */
  readonly writes: { lifetime: 'step' | 'state' | 'userState'; name: string; was?: unknown; digest: string }[];
}

/** What a decision rested on. */
export interface Grounds {
  /** Absent if nothing had to be read, or nothing could be. */
  readonly snapshot?: Snapshot;
  readonly readings?: Map<string, FactReading>;
  /** Present once the rules have passed, even if a limit or a person then stopped the call. */
  readonly permit?: Permit;
}

/** Permission to forward a call once. Each ticket must be handed to `settle`. */
export interface Ticket extends Grounds {
  readonly kind: 'ticket';
  readonly input: CallInput;
  readonly startedAt: number;
  /** What the upstream is to get. */
  readonly args: JsonObject | undefined;
  readonly reservations: Reservation[];
  /** What would have stopped the call, but for `enforce: false`. */
  readonly waived: Refusal[];
  /** The `before` effects that applied, and the state as the admission left it. */
  readonly applied: Effect[];
  readonly committed?: Snapshot;
  /** Present if the call holds its turn, and so has `after` effects to store. */
  readonly turn?: { release(): void };
}

export interface Refused extends Grounds {
  readonly kind: 'refused';
  readonly refusal: Refusal;
}

/** The user is to confirm in a form. The retry brings `terms` back as `earlier`. */
export interface Question extends Grounds {
  readonly kind: 'question';
  readonly message: string;
  readonly terms: Terms;
}

export type Admission = Ticket | Refused | Question;

/** `failed` is a definite no from the upstream. After `unknown`, the call may have worked. */
export type Ending = 'ok' | 'input_required' | 'failed' | 'not_sent' | 'unknown';

export interface Settlement {
  readonly kind: 'settlement';
  readonly ticket: Ticket;
  readonly ending: Ending;
  /** What the client may have of the upstream's answer. */
  readonly outcome: Outcome;
  /** Why the client gets no result, though one came. */
  readonly withheld?: Refusal;
  /** What the rules on results made of the answer. If it has a `cut`, the client gets that in place of the result. */
  readonly screening?: Screening;
  /** The state as the call left it. */
  readonly committed?: Snapshot;
  /** The `after` effects that applied. */
  readonly applied: Effect[];
  /** Why the `after` effects of a call that worked did not apply. */
  readonly effectsError?: Refusal;
}
