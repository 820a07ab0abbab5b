import { rolesIn } from '../authoring/analysis/parts.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { VERSION } from '../version.ts';
import type { Overview, PolicySummary, Withheld } from './reports.ts';
import { type Survey, surveyOf } from './survey.ts';

export async function overview(runtime: Runtime, playground: boolean): Promise<Overview> {
  const { routes, upstreams } = runtime.routing;
  const surveys = await Promise.all([...routes.values()].map(surveyOf));
  return {
    version: VERSION,
    policies: surveys.map(summarise),
    upstreams: [...upstreams.values()].map((upstream) => upstream.status()),
    storeUp: runtime.services.store.healthy(),
    reloadError: runtime.reloadError,
    playground,
  };
}

function summarise({ endpoint: { policy }, url, view, fromLock, edition }: Survey): PolicySummary {
  const { name, file, revision, enforce } = policy;
  return {
    name,
    file,
    url,
    revision,
    edition,
    enforce,
    roles: rolesIn(policy),
    tools: view.tools.entries.length,
    withheld: view.collisions.length + view.unpinned.size,
    missing: view.missing.map((upstream) => upstream.name),
    fromLock,
  };
}

/** What upstreams offer and nobody gets, whatever the policy grants. */
export function withheldIn({ endpoint: { lock }, view }: Survey): Withheld[] {
  const pinned = new Set(lock?.upstreams.flatMap((owner) => lock.tools(owner).map(({ name }) => `${owner}/${name}`)));
  const unpinned = [...view.unpinned.values()].map(({ name, own, upstream }): Withheld => {
    const cause = pinned.has(`${upstream?.name}/${own.name}`) ? 'changed' : 'new';
    return { kind: 'tool', name, upstreams: upstream ? [upstream.name] : [], cause };
  });
  return [...view.collisions.map((collision): Withheld => ({ ...collision, cause: 'collision' })), ...unpinned];
}
