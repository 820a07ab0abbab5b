import { randomBytes } from 'node:crypto';
import { canonicalJson } from '../../mcp/json.ts';
import { digest } from '../../store/records.ts';
import { revealHidden } from './hidden-characters.ts';
import { answerBy, mayAnswer } from './people.ts';
import {
  type ConsentRequest,
  isConfirmation,
  nameOf,
  openQuestions,
  type Question,
  toQuestion,
  upstreamOf,
} from './request.ts';
import type { ConsentCall, ConsentStatus } from './types.ts';

/** A request as this call alone would make it. */
export type Draft = Omit<ConsentRequest, 'id' | 'expiresAt'>;

/** The one form that asks all of a call's confirmations. */
export function formFor(questions: Question[]): Extract<ConsentStatus, { kind: 'elicit' }> {
  const confirmations = questions.filter(isConfirmation);
  const text = [...new Set(confirmations.map(({ text }) => text))].join('\n\n');
  const message = revealHidden(text, (code) => `[${code}]`).join('');
  return { kind: 'elicit', message, form: digest(...confirmations.map(({ key }) => key)) };
}

export function draftOf({ policy, target, identity, situation, permit, confirmed }: ConsentCall): Draft {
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
export const digestOf = ({ policy, caller, target, args }: Draft): string =>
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

/** What the store should hold once this call has been tried. */
export function nextRequest(
  stored: ConsentRequest | undefined,
  draft: Draft,
  call: ConsentCall,
  lifetime: number,
): ConsentRequest | undefined {
  // The user's own no is told once, as a form's is, so that they can change their mind. An approver's stands.
  if (stored?.no) return stored.no.to.kind === 'confirm' ? undefined : stored;
  if (stored) return revise(stored, draft, call, lifetime);
  if (call.canElicit && openQuestions(draft).some(isConfirmation)) return undefined;
  return { ...draft, id: randomBytes(16).toString('hex'), expiresAt: Date.now() + lifetime };
}
