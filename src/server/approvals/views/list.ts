import { html } from 'hono/html';
import type { Viewing } from '../../../gate/consents/desk.ts';
import { nameOf } from '../../../gate/consents/request.ts';
import { type Frame, page } from './layout.ts';
import { type Html, person, text, time } from './values.ts';

const EXCERPT_LENGTH = 200;

const excerpt = (whole: string): Html =>
  text(whole.length > EXCERPT_LENGTH ? `${whole.slice(0, EXCERPT_LENGTH)}…` : whole);

const row = (home: string, { request, theirs }: Viewing): Html =>
  html`<li><a href="${home}/${request.id}">
    <div><strong>${theirs[0]?.kind === 'confirm' ? 'Confirm' : 'Approve'} ${excerpt(nameOf(request.target))}</strong></div>
    ${excerpt(theirs.map((question) => question.text).join('\n'))}
    <small>${person(request.situation.user)} · expires ${time(request.expiresAt)}</small>
  </a></li>`;

export async function listPage(frame: Frame, waiting: AsyncIterable<Viewing>): Promise<Html> {
  const rows: Html[] = [];
  for await (const viewing of waiting) rows.push(row(frame.home, viewing));
  const content =
    rows.length > 0 ? html`<ul class="requests">${rows}</ul>` : html`<p class="soft">Nothing waits for you.</p>`;
  return page(frame, 'Waiting for you', content);
}
