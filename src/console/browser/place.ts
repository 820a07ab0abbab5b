import type { Overview, PolicySummary } from '../reports.ts';
import { type Query, queryText } from './api.ts';
import type { Child } from './dom.ts';

/** What the address says after its `#`, as in `#workflow?policy=shop&role=admin`. A browser never sends that part. */
export interface Place {
  view: string;
  query: Query;
}

/** What a view is drawn from. `signal` aborts when another takes its place. */
export interface Scene {
  overview: Overview;
  policy: PolicySummary;
  query: Query;
  signal: AbortSignal;
}

export type View = (scene: Scene) => Child;

export function currentPlace(): Place {
  const [view = '', search] = location.hash.slice(1).split('?');
  return { view, query: Object.fromEntries(new URLSearchParams(search)) };
}

export const linkTo = (view: string, query: Query): string => `#${view}?${queryText(query)}`;

/** Notes a choice in the address, so that it outlasts a redraw and can be shared. */
export function remember(choice: Query): Query {
  const { view, query } = currentPlace();
  const merged = { ...query, ...choice };
  history.replaceState(null, '', linkTo(view, merged));
  return merged;
}
