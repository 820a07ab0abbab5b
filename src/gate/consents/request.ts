import type { JsonObject } from '../../mcp/json.ts';
import type { Consent, Situation, Target } from '../../policy/types.ts';
import { digest } from '../../store/records.ts';

/** Who said yes or no, and when. */
export interface Answer {
  key: string;
  user: Situation['user'];
  at: number;
}

/** One rule's question. */
export interface Question extends Consent {
  /** Changes with the rule and with its text, so that a yes covers only what the person was shown. */
  key: string;
  yes?: Answer;
}

/** One call that people are asked about, as it is stored. */
export interface ConsentRequest {
  /** Random: the last part of its link. */
  id: string;
  policy: string;
  revision: string;
  target: Target;
  args: JsonObject;
  caller: { key: string; issuer: string };
  situation: Omit<Situation, 'fact'>;
  questions: Question[];
  /** A no ends the request, whatever else was asked. */
  no?: Answer & { to: Question };
  expiresAt: number;
}

export const toQuestion = (consent: Consent): Question => ({
  ...consent,
  key: digest(consent.kind, consent.rule.id, consent.text, ...(consent.roles ?? [])),
});

export const isConfirmation = ({ kind }: Consent): boolean => kind === 'confirm';

/** The questions that can be answered now. Approvers are not bothered until the user has confirmed. */
export function openQuestions({ questions, no }: Pick<ConsentRequest, 'questions' | 'no'>): Question[] {
  const unanswered = no ? [] : questions.filter(({ yes }) => !yes);
  const confirmations = unanswered.filter(isConfirmation);
  return confirmations.length > 0 ? confirmations : unanswered;
}

export const isAgreed = ({ questions, no }: ConsentRequest): boolean => !no && questions.every(({ yes }) => yes);

export const openApprovals = (request: ConsentRequest): Question[] =>
  openQuestions(request).filter((question) => !isConfirmation(question));

export const nameOf = (target: Target): string => (target.kind === 'resource' ? target.uri : target.name);

export const upstreamOf = (target: Target): string | undefined =>
  target.kind === 'resource' ? undefined : target.upstream;

export const linkTo = (publicUrl: string, { id }: ConsentRequest): string => `${publicUrl}/approvals/${id}`;
