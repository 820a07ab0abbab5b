import { randomUUID } from 'node:crypto';
import { HTTPException } from 'hono/http-exception';
import type { Table } from '../authoring/table.ts';
import type { Endpoint } from '../gate/endpoint.ts';
import { buildOffer } from '../gate/view/offer.ts';
import { buildView, type View } from '../gate/view/view.ts';
import { viewFor } from '../gate/view/views.ts';
import { LOCAL } from '../identity/authenticator.ts';
import { ANONYMOUS } from '../identity/types.ts';
import type { Route } from '../runtime/routes.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Workflow } from './reports.ts';

/** One policy on the catalogs as they are now, with what has been worked out from the two. */
export interface Survey {
  endpoint: Endpoint;
  url: string;
  view: View;
  /** Upstreams that gave no catalog, and whose tools in `view` are those of the lock file. */
  fromLock: string[];
  edition: string;
  workflow?: Workflow;
  /** By role. */
  tables: Map<string | undefined, Table>;
}

const surveys = new WeakMap<View, Survey>();

/** The catalogs are those that a client with no capabilities gets before anyone signs in. */
export async function surveyOf({ endpoint, resource: url, authenticator }: Route): Promise<Survey> {
  const identity = authenticator.required ? ANONYMOUS : LOCAL;
  const live = await viewFor(endpoint, { identity, scope: 'console', keepMs: 0, capabilities: {} });
  const survey = surveys.get(live) ?? {
    endpoint,
    url,
    ...complete(endpoint, live),
    edition: randomUUID(),
    tables: new Map(),
  };
  surveys.set(live, survey);
  return survey;
}

/** An upstream may list nothing without a user. The lock file then says what any user could get from it. */
function complete(endpoint: Endpoint, live: View): Pick<Survey, 'view' | 'fromLock'> {
  const { lock, upstreams } = endpoint;
  const pinned = live.missing.filter(({ name }) => lock?.upstreams.includes(name));
  if (!lock || pinned.length === 0) return { view: live, fromLock: [] };
  const offers = upstreams.flatMap((upstream) => {
    if (!pinned.includes(upstream)) return live.sources.filter((offer) => offer.upstream === upstream);
    const catalog = { capabilities: {}, tools: lock.tools(upstream.name), prompts: [], resources: [], templates: [] };
    return buildOffer(endpoint, upstream, catalog);
  });
  return { view: buildView(endpoint, offers), fromLock: pinned.map(({ name }) => name) };
}

export async function findSurvey({ routing }: Runtime, name: string | undefined): Promise<Survey | undefined> {
  const route = [...routing.routes.values()].find(({ endpoint }) => endpoint.policy.name === name);
  return route && surveyOf(route);
}

/** Like `findSurvey`, and throws a 404 if no such policy is in force. */
export async function surveyNamed(runtime: Runtime, name: string | undefined): Promise<Survey> {
  const survey = await findSurvey(runtime, name);
  if (!survey) throw new HTTPException(404, { message: 'No policy of this name is in force.' });
  return survey;
}
