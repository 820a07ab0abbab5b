import { isObject, type JsonObject, RawJson } from '../mcp/json.ts';
import type { Listing, Memory, Policy } from '../policy/index.ts';
import { inquire } from './facts.ts';
import type { Visit } from './visit.ts';

const STATE_KEY = 'toolgate/state';

const INSTRUCTIONS_SCHEMA = {
  type: 'object',
  description: 'Where the workflow stands after this call.',
  properties: {
    current_step: { type: 'string' },
    enabled_mcp_tools: { type: 'array', items: { type: 'string' } },
  },
};

/** Keywords under which an added property could make a valid result invalid. */
const CLOSING_KEYWORDS = ['$ref', 'allOf', 'anyOf', 'oneOf', 'not', 'if', 'const', 'enum'].concat([
  'maxProperties',
  'propertyNames',
  'patternProperties',
  'dependentSchemas',
  'dependencies',
]);

/** Where a conversation stands, serialised once for all results that say the same. */
export interface Hint {
  block: RawJson;
  instructions: RawJson;
  state: RawJson;
}

const hints = new WeakMap<Listing, Hint>();

export const givesHints = (policy: Policy): boolean => policy.enforce && policy.hints && policy.steps.length > 0;

export function canCarryInstructions(outputSchema: JsonObject | undefined): boolean {
  if (!outputSchema) return true;
  const { type, properties } = outputSchema;
  const isTaken = isObject(properties) && 'instructions' in properties;
  return type === 'object' && !isTaken && !CLOSING_KEYWORDS.some((keyword) => keyword in outputSchema);
}

export const withInstructionsProperty = (outputSchema: JsonObject): JsonObject => ({
  ...outputSchema,
  properties: { ...(outputSchema.properties as JsonObject | undefined), instructions: INSTRUCTIONS_SCHEMA },
});

export function hintFor(visit: Visit, memory: Memory): Hint | Promise<Hint> {
  const listing = inquire(visit, memory, 'recent').ask<Listing>(visit.view.tools.lister.live);
  return listing instanceof Promise ? listing.then((known) => hintOf(visit, known)) : hintOf(visit, listing);
}

function hintOf(visit: Visit, listing: Listing): Hint {
  let hint = hints.get(listing);
  if (!hint) {
    hint = composeHint(visit, listing);
    hints.set(listing, hint);
  }
  return hint;
}

function composeHint({ view, endpoint }: Visit, { step, visible, heldBack }: Listing): Hint {
  const { entries } = view.tools;
  const tools = visible.flatMap((index) => entries[index] ?? []);
  const forModel = tools.filter((tool) => tool.forModel).map((tool) => tool.name);
  const purpose = endpoint.policy.steps.find(({ name }) => name === step)?.purpose;
  const lines = [
    `Current step: ${step}. Tools you can use now: ${forModel.join(', ') || 'none'}.`,
    ...(purpose ? [`Purpose of this step: ${purpose}`] : []),
    ...heldBack.map(({ index, message }) => `Held back: ${entries[index]?.name}. ${message}`),
  ];
  const raw = (value: JsonObject): RawJson => new RawJson(JSON.stringify(value));
  return {
    block: raw({ type: 'text', text: lines.join('\n') }),
    instructions: raw({ current_step: step, enabled_mcp_tools: forModel }),
    state: raw({ step, tools: tools.map((tool) => tool.name) }),
  };
}

/** Changes `result` in place. `notes` come just before the hint, which is the last text block. */
export function addHint(result: JsonObject, hint: Hint, carriesInstructions: boolean, notes: string[]): void {
  const { content, structuredContent, _meta } = result;
  const blocks: unknown[] = Array.isArray(content) ? content : [];
  for (const text of notes) blocks.push({ type: 'text', text });
  blocks.push(hint.block);
  result.content = blocks;
  if (carriesInstructions && isObject(structuredContent) && !('instructions' in structuredContent)) {
    structuredContent.instructions = hint.instructions;
  }
  if (isObject(_meta)) _meta[STATE_KEY] = hint.state;
  else result._meta = { [STATE_KEY]: hint.state };
}
