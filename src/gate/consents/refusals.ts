import type { Consent, Refusal } from '../../policy/types.ts';
import type { ConsentRequest, Question } from './request.ts';

const AGAIN = 'repeat this call with exactly the same arguments';

export const reasonFor = ({ kind }: Consent) => (kind === 'confirm' ? 'confirmation' : 'approval');

const refuse = (consent: Consent, message: string, detail: string): Refusal => ({
  kind: 'refusal',
  reason: reasonFor(consent),
  rule: consent.rule,
  message,
  detail,
});

const need = ({ kind, roles }: Consent): string =>
  kind === 'confirm'
    ? "the user's confirmation"
    : `the approval of another person${roles?.length ? ` with the role ${roles.join(' or ')}` : ''}`;

const until = ({ expiresAt }: ConsentRequest): string => `${new Date(expiresAt).toISOString().slice(0, 19)}Z`;

/** `open` are all of one kind. The link stands between spaces, so that no reader takes punctuation for a part of it. */
export function waiting(request: ConsentRequest, open: [Question, ...Question[]], link: string): Refusal {
  const needs = [...new Set(open.map(need))].join(' and ');
  const reader = open[0].kind === 'confirm' ? 'open' : 'pass on';
  const message = [
    `This call has not been made. It needs ${needs}.`,
    `Give the user this link to ${reader}: ${link}`,
    `You cannot answer it yourself. Once it is answered, ${AGAIN}. The link expires at ${until(request)}.`,
    ...new Set(open.map(({ text }) => text)),
  ];
  return refuse(open[0], message.join('\n').trim(), `request ${request.id} waits`);
}

export function denied(request: ConsentRequest, consent: Consent): Refusal {
  const message =
    consent.kind === 'confirm'
      ? 'The user declined this call, and it has not been made. Do not repeat it unless the user asks you to.'
      : `An approver denied this call, and it has not been made. Tell the user. The denial stands until ${until(request)}.`;
  return refuse(consent, message, `request ${request.id} was denied`);
}

/** `cause` completes "No link can be given, because …". */
export function noLink(consent: Consent, cause: string): Refusal {
  const noForm = consent.kind === 'confirm' ? ', and this client cannot show a form' : '';
  const message = `This call has not been made. It needs ${need(consent)}${noForm}. No link to a page can be given, because ${cause}.`;
  return refuse(consent, `${message} Tell the user.`, cause);
}
