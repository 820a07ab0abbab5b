import { randomBytes } from 'node:crypto';
import type { ApprovalsConfig } from '../../config/approvals.ts';
import type { Config } from '../../config/schema.ts';
import { canonicalJson, stringifyJson } from '../../mcp/json.ts';
import type { Refusal } from '../../policy/types.ts';
import { digest } from '../../store/records.ts';
import { answerRecord } from './audit.ts';
import { revealHidden } from './hidden-characters.ts';
import { type Ledger, TooManyPending } from './ledger.ts';
import { answerBy, mayAnswer } from './people.ts';
import { denied, noLink, signInFirst, waiting } from './refusals.ts';
import {
  type ConsentRequest,
  isAgreed,
  linkTo,
  nameOf,
  openQuestions,
  type Question,
  toQuestion,
  upstreamOf,
} from './request.ts';
import { signInIssuer } from './sign-in-issuer.ts';
import type { CheckConsent, ConsentCall, ConsentStatus, ConsentsOptions } from './types.ts';

/** A request as this call alone would make it. */
type Draft = Omit<ConsentRequest, 'id' | 'expiresAt'>;

const isConfirmation = ({ kind }: Question): boolean => kind === 'confirm';

/** The one form that asks all of a call's confirmations. */
function formFor(questions: Question[]): Extract<ConsentStatus, { kind: 'elicit' }> {
  const confirmations = questions.filter(isConfirmation);
  const text = [...new Set(confirmations.map(({ text }) => text))].join('\n\n');
  const message = revealHidden(text, (code) => `[${code}]`).join('');
  return { kind: 'elicit', message, form: digest(...confirmations.map(({ key }) => key)) };
}

function draftOf({ policy, target, identity, situation, permit, confirmed }: ConsentCall): Draft {
  const { user, conversation, memory, now } = situation;
  const questions = permit.consents.map(toQuestion);
  const yes = confirmed === formFor(questions).form ? answerBy(identity, now) : undefined;
  return {
    policy: policy.name,
    revision: policy.revision,
    target,
    args: permit.args ?? {},
    caller: { key: identity.key, issuer: identity.issuer },
    situation: { user, conversation, memory, now },
    questions: questions.map((question) => (isConfirmation(question) ? { ...question, yes } : question)),
  };
}

/** Leaves the conversation out: a client may well try again in a new one. */
const digestOf = ({ policy, caller, target, args }: Draft): string =>
  digest(policy, caller.key, target.kind, upstreamOf(target) ?? '', nameOf(target), canonicalJson(args));

/** The stored request with the questions that are asked now, keeping each yes that is fresh and would still be accepted. */
function revise(stored: ConsentRequest, draft: Draft, call: ConsentCall, lifetime: number): ConsentRequest {
  const questions = draft.questions.map((question) => {
    const yes = stored.questions.find(({ key }) => key === question.key)?.yes;
    if (!yes || yes.at + lifetime <= call.situation.now) return question;
    const whenAnswered = { ...draft, situation: { ...draft.situation, now: yes.at } };
    return mayAnswer(call.policy, whenAnswered, question, yes) ? { ...question, yes } : question;
  });
  const outline = (list: Question[]) => list.map(({ key, yes }) => `${key} ${yes?.at}`).join();
  return outline(questions) === outline(stored.questions) ? stored : { ...stored, ...draft, questions };
}

function nextRequest(stored: ConsentRequest | undefined, draft: Draft, call: ConsentCall, lifetime: number) {
  // The user's own no is told once, as a form's is, so that they can change their mind. An approver's stands.
  if (stored?.no) return stored.no.to.kind === 'confirm' ? undefined : stored;
  if (stored) return revise(stored, draft, call, lifetime);
  if (call.canElicit && openQuestions(draft).some(isConfirmation)) return undefined;
  return { ...draft, id: randomBytes(16).toString('hex'), expiresAt: Date.now() + lifetime };
}

/** The settings of the pages, if this call can be answered there. */
function pagesFor(config: Config, call: ConsentCall, first: Question): ApprovalsConfig | Refusal {
  const issuer = signInIssuer(config);
  const { approvals } = config;
  const { identity, permit } = call;
  if (config.auth === 'none') return noLink(first, 'nobody can sign in to this gateway (auth: none)');
  if (!approvals || !issuer) return noLink(first, 'the gateway has no "approvals" in its configuration');
  if (identity.user.anonymous) return signInFirst(first);
  if (isConfirmation(first) && identity.issuer !== issuer) {
    return noLink(first, "the page signs people in at another identity provider than the user's (approvals.issuer)");
  }
  if (Buffer.byteLength(stringifyJson(permit.args ?? {})) > approvals.argumentSize) {
    return noLink(first, `its arguments are larger than ${approvals.argumentSize} bytes (approvals.argumentSize)`);
  }
  return approvals;
}

export function createCheck({ config, telemetry, publicUrl }: ConsentsOptions, ledger: Ledger): CheckConsent {
  async function checkStored(call: ConsentCall, draft: Draft, { expires }: ApprovalsConfig): Promise<ConsentStatus> {
    const name = digestOf(draft);
    const { before, after } = await ledger.change(name, (stored) => nextRequest(stored, draft, call, expires));
    if (before?.no) return denied(before, before.no.to);
    if (!after) return formFor(draft.questions);

    const [open, ...others] = openQuestions(after);
    if (!open) return { kind: 'given', spend: () => spend(name, after.id) };
    if (isConfirmation(open) && call.canElicit) return formFor(draft.questions);
    return waiting(after, [open, ...others], linkTo(publicUrl, after));
  }

  async function spend(name: string, id: string): Promise<boolean> {
    const { before, after } = await ledger.change(name, (stored) =>
      stored?.id === id && isAgreed(stored) ? undefined : stored,
    );
    return before !== after;
  }

  return async (call) => {
    const draft = draftOf(call);
    for (const question of draft.questions) {
      if (question.yes) telemetry.decided(answerRecord(draft, question, call.identity, true));
    }

    const forPage = openQuestions({
      questions: draft.questions.filter((one) => !(call.canElicit && isConfirmation(one))),
    });
    const [first] = forPage;
    if (!first) {
      // Nothing is stored for a form alone: its answer works once, and comes with the very call that it is for.
      return openQuestions(draft).length > 0 ? formFor(draft.questions) : { kind: 'given', spend: async () => true };
    }

    const pages = pagesFor(config(), call, first);
    if ('kind' in pages) return pages;
    try {
      return await checkStored(call, draft, pages);
    } catch (error) {
      if (error instanceof TooManyPending) return noLink(first, error.message);
      throw error;
    }
  };
}
