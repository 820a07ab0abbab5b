import { type ListMode, listedOnDemand, withStepsNote } from '../../listing/modes.ts';
import { listTokens } from '../../listing/tokens.ts';
import { isObject, RawJson, stringifyJson } from '../../mcp/json.ts';
import type { ToolDefinition } from '../../mcp/protocol.ts';
import { type Listing, withHandleArgument } from '../../policy/index.ts';
import type { ListRecord } from '../../telemetry/types.ts';
import type { RequestContext } from '../context.ts';
import { inquireForList } from '../facts.ts';
import { ownToolsListed } from '../own-tools/index.ts';
import type { ToolEntry } from '../view/tools.ts';

const WIDGETS_EXTENSION = 'io.modelcontextprotocol/ui';

export interface ToolList {
  json: RawJson<Buffer>;
  record: ListRecord;
}

/** Each list is made once for all callers who get the same. It is kept as bytes, so no reply encodes it again. */
const lists = new WeakMap<Listing, Map<string, ToolList>>();

export function toolList(context: RequestContext, mode: ListMode, listing: Listing): ToolList {
  const { endpoint, request, view, asksForHandle } = context;
  const { adaptTool, profile, capabilities } = request.client;
  const showsWidgets = isObject(capabilities.extensions) && WIDGETS_EXTENSION in capabilities.extensions;
  const own = ownToolsListed(context, mode === 'auto' && opensTools(context, listing));
  const key = `${mode} ${asksForHandle} ${showsWidgets} ${!adaptTool} ${profile.showsOnlyStructured} ${own.map(({ description }) => description)}`;
  const variants = lists.get(listing) ?? new Map<string, ToolList>();
  const known = variants.get(key);
  if (known) return known;

  const { entries } = view.tools;
  const visible = listing.visible
    .flatMap((index) => entries[index] ?? [])
    .filter((tool) => !own.some(({ name }) => name === tool.name));
  const listed = mode === 'onDemand' ? listedOnDemand(visible, showsWidgets) : visible;
  const definitionOf = (tool: ToolEntry): ToolDefinition => {
    const definition =
      mode === 'stable' || mode === 'onDemand' ? withStepsNote(tool.definition, tool.plan) : tool.definition;
    // No program reads this client's results, and the hint must fit into them.
    const dropsSchema = profile.showsOnlyStructured && tool.structured === 'rejects';
    return dropsSchema ? { ...definition, outputSchema: undefined } : definition;
  };
  const definitions = [...listed.map(definitionOf), ...own.map(endpoint.policy.anonymous ? forAnyone : (tool) => tool)]
    .map((tool) => (asksForHandle ? withHandleArgument(tool) : tool))
    .map((tool) => adaptTool?.(tool) ?? tool);

  const record = {
    policy: endpoint.policy.name,
    step: listing.step,
    visible: listed.length,
    hidden: entries.length - listed.length,
    tokens: listTokens(definitions),
    upstreamTokens: listTokens(entries.flatMap((tool) => (tool.upstream ? tool.own : []))),
  };
  const list = { json: new RawJson(Buffer.from(stringifyJson(definitions))), record };
  lists.set(listing, variants.set(key, list));
  return list;
}

/** Whether this list, or that of a new conversation, lacks a tool that the user may get later. */
function opensTools(context: RequestContext, { visible }: Listing): boolean {
  const { lister } = context.view.tools;
  const most = lister.stable(context.request.identity.user).visible.length;
  if (visible.length < most) return true;
  const first = lister.live({ ...inquireForList(context, {}).situation, fact: () => undefined });
  return first.kind === 'needs' || first.visible.length < most;
}

/** Tells ChatGPT that a tool works with or without signing in. */
function forAnyone(tool: ToolDefinition): ToolDefinition {
  const securitySchemes = [{ type: 'noauth' }, { type: 'oauth2', scopes: [] }];
  return { ...tool, securitySchemes, _meta: { securitySchemes } };
}
