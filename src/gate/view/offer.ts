import type { JsonObject } from '../../mcp/json.ts';
import type { PromptDefinition, ResourceDefinition, TemplateDefinition } from '../../mcp/protocol.ts';
import { normaliseUri, type Plan, planFor } from '../../policy/index.ts';
import type { Catalog, Upstream } from '../../upstream/types.ts';
import type { Endpoint } from '../endpoint.ts';
import { type ToolEntry, toolEntry } from './tools.ts';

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

/** One upstream's catalog, matched against the policy and the lock file. */
export interface Offer {
  upstream: Upstream;
  catalog: Catalog;
  tools: ToolEntry[];
  /** Tools that differ from the lock file. */
  unpinned: ToolEntry[];
  prompts: Entry<PromptDefinition>[];
  resources: Entry<ResourceDefinition>[];
  templates: Entry<TemplateDefinition>[];
}

export function buildOffer({ policy, lock }: Endpoint, upstream: Upstream, catalog: Catalog): Offer {
  const tools = catalog.tools.map((tool) => toolEntry(policy, tool, upstream));
  const unpinned = new Set(tools.filter(({ own }) => lock && !lock.admits(upstream.name, own)));
  const located = <D>(definition: D, uri: string): Entry<D> => ({
    name: uri,
    definition,
    plan: planFor(policy, { kind: 'resource', uri }),
    upstream,
  });
  return {
    upstream,
    catalog,
    tools: tools.filter((tool) => !unpinned.has(tool)),
    unpinned: [...unpinned],
    prompts: catalog.prompts.map((prompt) => {
      const name = upstream.publicName(prompt.name);
      const plan = planFor(policy, { kind: 'prompt', name: prompt.name, upstream: upstream.name });
      return { name, definition: { ...prompt, name }, plan, upstream };
    }),
    resources: catalog.resources.flatMap((resource) => {
      const uri = normaliseUri(resource.uri);
      return uri === undefined ? [] : [located(resource, uri)];
    }),
    templates: catalog.templates.map((template) => located(template, template.uriTemplate)),
  };
}
