import { html } from 'hono/html';
import { revealHidden } from '../../../gate/consents/hidden-characters.ts';
import { displayName } from '../../../gate/consents/people.ts';
import { isObject, stringifyJson } from '../../../mcp/json.ts';
import type { User } from '../../../policy/types.ts';

export type Html = ReturnType<typeof html>;

/** Text from outside. It can hide nothing, and cannot reorder what stands around it. */
export const text = (value: string): Html =>
  html`<bdi>${revealHidden(value, (code) => html`<mark>${code}</mark>`)}</bdi>`;

/** Any JSON value, whole. Strings keep their quotes, so that "5" is not taken for 5. */
export function json(value: unknown): Html {
  if (typeof value === 'string') return text(`"${value}"`);
  if (Array.isArray(value) && value.length > 0)
    return html`<ol>${value.map((item) => html`<li>${json(item)}</li>`)}</ol>`;
  const fields = isObject(value) ? Object.entries(value) : [];
  if (fields.length === 0) return html`${stringifyJson(value)}`;
  return html`<dl>${fields.map(([name, item]) => html`<dt>${text(name)}</dt><dd>${json(item)}</dd>`)}</dl>`;
}

/** People can often choose their name, so the subject stands beside it. */
export function person(user: User): Html {
  const name = displayName(user);
  return name === user.id ? text(name) : html`${text(name)} <span class="soft">(${text(user.id)})</span>`;
}

export function time(at: number): Html {
  const iso = new Date(at).toISOString();
  return html`<time datetime="${iso}">${iso.slice(0, 10)} ${iso.slice(11, 16)} UTC</time>`;
}
