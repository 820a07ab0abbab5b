import { html } from 'hono/html';
import type { Viewing } from '../../../gate/consents/desk.ts';
import { type ConsentRequest, isAgreed, nameOf, type Question, upstreamOf } from '../../../gate/consents/request.ts';
import type { Visitor } from '../sign-in.ts';
import { csrfField, type Frame, page } from './layout.ts';
import { type Html, json, person, text, time } from './values.ts';

const WORDS = {
  confirm: { yes: 'Confirm', no: 'Decline', agreed: 'Confirmed', denied: 'Declined' },
  approve: { yes: 'Approve', no: 'Deny', agreed: 'Approved', denied: 'Denied' },
};

const KINDS = { tool: 'Tool', prompt: 'Prompt', resource: 'Resource' };

function heading({ request, theirs: [asked] }: Viewing): [title: string, explanation: string] {
  if (asked) return [`${WORDS[asked.kind].yes} this call?`, 'A yes lets it be made once, exactly as it stands here.'];
  if (request.no) return [WORDS[request.no.to.kind].denied, 'This call will not be made.'];
  if (!isAgreed(request)) return ['Waiting for others', 'This call can be made once everyone has answered.'];
  const kind = request.questions.some((question) => question.kind === 'approve') ? 'approve' : 'confirm';
  return [WORDS[kind].agreed, 'The call is made when the assistant tries it again. Ask it to in the chat.'];
}

function standing({ key, kind, roles, yes }: Question, { no }: ConsentRequest): [tone: string, words: Html] {
  if (yes) return ['good', html`${WORDS[kind].agreed} by ${person(yes.user)}, ${time(yes.at)}`];
  if (no?.to.key === key) return ['bad', html`${WORDS[kind].denied} by ${person(no.user)}, ${time(no.at)}`];
  if (no) return ['soft', html`Not answered`];
  if (kind === 'confirm') return ['wait', html`Needs the user's confirmation`];
  return ['wait', html`Needs approval${roles?.length ? ` by ${roles.join(' or ')}` : ''}`];
}

function questionItem(question: Question, request: ConsentRequest): Html {
  const [tone, words] = standing(question, request);
  return html`<li class="${tone}">${text(question.text)}<small>${words}</small></li>`;
}

function details({ target, policy, situation, expiresAt, args }: ConsentRequest): Html {
  const upstream = upstreamOf(target);
  return html`<h2>The call</h2>
    <dl>
      <dt>${KINDS[target.kind]}</dt>
      <dd><code>${text(nameOf(target))}</code>${upstream && html` <span class="soft">on ${upstream}</span>`}</dd>
      <dt>Asked for</dt><dd>${person(situation.user)}</dd>
      <dt>Policy</dt><dd>${policy}</dd>
      <dt>Expires</dt><dd>${time(expiresAt)}</dd>
    </dl>
    <h2>Arguments</h2>
    <div class="arguments">${Object.keys(args).length > 0 ? json(args) : 'None'}</div>`;
}

/** It names the questions that were shown, so that it answers no other. */
function answerForm(here: string, theirs: Question[], visitor: Visitor): Html | undefined {
  const words = theirs[0] && WORDS[theirs[0].kind];
  return (
    words &&
    html`<form class="answer" method="post" action="${here}">
      ${csrfField(visitor)}${theirs.map(({ key }) => html`<input type="hidden" name="question" value="${key}">`)}
      <button name="answer" value="yes">${words.yes}</button>
      <button name="answer" value="no">${words.no}</button>
    </form>`
  );
}

export function requestPage(frame: Frame, viewing: Viewing, visitor: Visitor): Html {
  const { request, theirs } = viewing;
  const [title, explanation] = heading(viewing);
  return page(
    frame,
    title,
    html`<p class="soft">${explanation}</p>
      <ul class="questions">${request.questions.map((question) => questionItem(question, request))}</ul>
      ${details(request)}${answerForm(frame.here, theirs, visitor)}`,
  );
}
