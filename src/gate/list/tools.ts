import { RawJson, stringifyJson } from '../../mcp/json.ts';
import type { ToolDefinition } from '../../mcp/protocol.ts';
import type { Listing } from '../../policy/index.ts';
import type { Client } from '../request.ts';
import type { ToolEntry } from '../view/tools.ts';
import { listsLive, type Visit } from '../visit.ts';

type ByDialect = WeakMap<Listing, Map<Client['adaptTool'], RawJson>>;
const serialised: Record<'live' | 'stable', ByDialect> = { live: new WeakMap(), stable: new WeakMap() };

/** The listed tools as JSON, made once for all callers who see the same. */
export function serialisedTools(visit: Visit, listing: Listing): RawJson {
  const { adaptTool } = visit.request.client;
  const mode = listsLive(visit) ? 'live' : 'stable';
  const dialects = serialised[mode].get(listing) ?? new Map<Client['adaptTool'], RawJson>();
  const known = dialects.get(adaptTool);
  if (known) return known;

  const namesSteps = mode === 'stable' && visit.endpoint.policy.enforce;
  const definitions = listing.visible
    .flatMap((index) => visit.view.tools.entries[index] ?? [])
    .map((tool) => (namesSteps ? withSteps(tool) : tool.definition));
  const json = new RawJson(stringifyJson(adaptTool ? definitions.map(adaptTool) : definitions));
  serialised[mode].set(listing, dialects.set(adaptTool, json));
  return json;
}

function withSteps({ definition, plan: { steps } }: ToolEntry): ToolDefinition {
  if (steps.length === 0) return definition;
  const note = `Available in ${steps.length === 1 ? 'step' : 'steps'}: ${steps.join(', ')}.`;
  return { ...definition, description: definition.description ? `${definition.description}\n\n${note}` : note };
}
