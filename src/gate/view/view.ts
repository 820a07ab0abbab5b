import type { JsonObject } from '../../mcp/json.ts';
import type { PromptDefinition, ResourceDefinition, TemplateDefinition } from '../../mcp/protocol.ts';
import {
  createLister,
  type Lister,
  normaliseUri,
  type Plan,
  planFor,
  type Situation,
  unmatchedNames,
} from '../../policy/index.ts';
import type { Catalog, Upstream } from '../../upstream/types.ts';
import { formatProblem } from '../../yaml/problem.ts';
import type { Endpoint } from '../endpoint.ts';
import { type ToolEntry, toolEntry, widgetsOf } from './tools.ts';

/** One thing on offer, with all that the policy says of it. */
export interface Entry<Definition = JsonObject> {
  /** The name or URI that clients use. */
  name: string;
  /** As clients see it. */
  definition: Definition;
  plan: Plan;
  /** Absent for an action. */
  upstream?: Upstream;
}

/** The entries of one kind, over all upstreams, in a fixed order. A listing's indexes point into `entries`. */
export interface Shelf<E extends Entry = Entry> {
  entries: E[];
  byName: Map<string, E>;
  lister: Lister;
  /** Whether a `live` list of these can change with the step or the state. */
  followsState: boolean;
}

/** The upstreams' catalogs, merged and matched against the policy once. */
export interface View {
  sources: { upstream: Upstream; catalog: Catalog }[];
  /** Upstreams that have never answered. */
  missing: Upstream[];
  tools: Shelf<ToolEntry>;
  prompts: Shelf<Entry<PromptDefinition>>;
  resources: Shelf<Entry<ResourceDefinition>>;
  templates: Shelf<Entry<TemplateDefinition>>;
  /** Tools that differ from the lock file. */
  unpinned: Map<string, ToolEntry>;
  /** Names and URIs that several upstreams offer. None of them is served. */
  collisions: { kind: string; name: string; upstreams: string[] }[];
  /** For each `ui://` template, the indexes of the tools that show it. */
  widgets: Map<string, number[]>;
  listedName: Situation['listedName'];
}

export function buildView(endpoint: Endpoint, catalogs: (Catalog | undefined)[]): View {
  const { policy, lock, upstreams } = endpoint;
  const sources = upstreams.flatMap((upstream, at) => (catalogs[at] ? [{ upstream, catalog: catalogs[at] }] : []));
  const collisions: View['collisions'] = [];
  const shelve = <E extends Entry>(entries: E[]): Shelf<E> => {
    const plans = entries.map((entry) => entry.plan);
    return {
      entries,
      byName: new Map(entries.map((entry) => [entry.name, entry])),
      lister: createLister(policy, plans),
      followsState: plans.some((plan) => plan.usesConversation || plan.usesUserState),
    };
  };

  const offeredTools = [
    ...sources.flatMap(({ upstream, catalog }) => catalog.tools.map((tool) => toolEntry(policy, tool, upstream))),
    ...policy.actions.map((action) => toolEntry(policy, action)),
  ];
  const offeredPrompts = sources.flatMap(({ upstream, catalog }) =>
    catalog.prompts.map((prompt) => {
      const name = upstream.publicName(prompt.name);
      const plan = planFor(policy, { kind: 'prompt', name: prompt.name, upstream: upstream.name });
      return { name, definition: { ...prompt, name }, plan, upstream };
    }),
  );
  const located = <D>(definition: D, uri: string, upstream: Upstream): Entry<D> => ({
    name: uri,
    definition,
    plan: planFor(policy, { kind: 'resource', uri }),
    upstream,
  });
  const offeredResources = sources.flatMap(({ upstream, catalog }) =>
    catalog.resources.flatMap((resource) => {
      const uri = normaliseUri(resource.uri);
      return uri === undefined ? [] : [located(resource, uri, upstream)];
    }),
  );
  const offeredTemplates = sources.flatMap(({ upstream, catalog }) =>
    catalog.templates.map((template) => located(template, template.uriTemplate, upstream)),
  );

  const isPinned = (tool: ToolEntry): boolean => !tool.upstream || !lock || lock.admits(tool.upstream.name, tool.own);
  const unpinned = offeredTools.filter((tool) => !isPinned(tool));
  const tools = shelve(withoutCollisions('tool', offeredTools.filter(isPinned), collisions));

  const view: View = {
    sources,
    missing: upstreams.filter((_, at) => !catalogs[at]),
    tools,
    prompts: shelve(withoutCollisions('prompt', offeredPrompts, collisions)),
    resources: shelve(withoutCollisions('resource', offeredResources, collisions)),
    templates: shelve(withoutCollisions('template', offeredTemplates, collisions)),
    unpinned: new Map(unpinned.map((tool) => [tool.name, tool])),
    collisions,
    widgets: widgetsOf(tools.entries),
    listedName: ({ name, upstream }) =>
      tools.entries.find((tool) => tool.own.name === name && (!upstream || tool.upstream?.name === upstream))?.name,
  };
  report(endpoint, view, [...offeredTools, ...offeredPrompts]);
  return view;
}

function withoutCollisions<E extends Entry>(kind: string, entries: E[], collisions: View['collisions']): E[] {
  const claims = new Map<string, E[]>();
  for (const entry of entries) claims.set(entry.name, [...(claims.get(entry.name) ?? []), entry]);
  return [...claims].flatMap(([name, claimants]) => {
    if (claimants.length === 1) return claimants;
    collisions.push({ kind, name, upstreams: claimants.map((entry) => entry.upstream?.name ?? '(action)') });
    return [];
  });
}

function report({ policy, services }: Endpoint, view: View, offered: Entry[]): void {
  const log = services.telemetry.log.child({ policy: policy.name });
  for (const collision of view.collisions) {
    log.warn(collision, 'a name is offered twice and is withheld; set prefix or rename on one upstream');
  }
  if (view.unpinned.size > 0) {
    log.warn({ tools: [...view.unpinned.keys()] }, 'tools differ from the lock file and are withheld');
  }
  if (view.missing.length > 0) return;
  const targets = offered.map((entry) => entry.plan.target);
  for (const problem of unmatchedNames(policy, targets)) log.warn(formatProblem(problem));
}
