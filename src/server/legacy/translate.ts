import type { Reply } from '../../gate/request.ts';
import { isObject, type JsonObject, stringifyJson } from '../../mcp/json.ts';
import { ErrorCode, type Message, Meta, type ToolDefinition } from '../../mcp/protocol.ts';

/** In this era structured content is an object, so any other value goes under `result`, as the official SDK has it. */
const needsWrapping = (outputSchema: JsonObject | undefined): outputSchema is JsonObject =>
  outputSchema !== undefined && outputSchema.type !== 'object';

export function toolForLegacy(tool: ToolDefinition): ToolDefinition {
  if (!needsWrapping(tool.outputSchema)) return tool;
  const { $schema, ...schema } = tool.outputSchema;
  const outputSchema = { $schema, type: 'object', properties: { result: rebased(schema) }, required: ['result'] };
  return { ...tool, outputSchema };
}

/** Points a schema's references to itself at its new place. One with an `$id` is its own base, wherever it stands. */
function rebased(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(rebased);
  if (!isObject(schema) || typeof schema.$id === 'string') return schema;
  return Object.fromEntries(
    Object.entries(schema).map(([key, value]) => [
      key,
      key === '$ref' && typeof value === 'string' ? value.replace(/^#(?=\/|$)/, '#/properties/result') : rebased(value),
    ]),
  );
}

/** Changes `reply` in place. */
export function replyForLegacy(method: string, reply: Reply): Reply {
  if ('error' in reply) {
    const { error } = reply;
    const isNotFound = error.code === ErrorCode.invalidParams && isObject(error.data) && 'uri' in error.data;
    if (isNotFound && method.startsWith('resources/')) error.code = ErrorCode.legacyResourceNotFound;
    return reply;
  }

  const { result, outputSchema } = reply;
  const { structuredContent, _meta } = result;
  const isFromModern = result.resultType !== undefined;
  if (
    structuredContent !== undefined &&
    (needsWrapping(outputSchema) || (isFromModern && !isObject(structuredContent)))
  ) {
    result.structuredContent = { result: structuredContent };
    if (Array.isArray(result.content) && result.content.length === 0) {
      result.content.push({ type: 'text', text: stringifyJson(structuredContent) });
    }
  }
  if (isFromModern) result.resultType = undefined;
  if (method !== 'tools/call') result.ttlMs = result.cacheScope = undefined;
  if (isObject(_meta) && Meta.serverInfo in _meta) {
    const { [Meta.serverInfo]: _, ...rest } = _meta;
    result._meta = Object.keys(rest).length > 0 ? rest : undefined;
  }
  return reply;
}

/** In this era a URL elicitation needs an id. */
export const requestForLegacy = ({ method, params }: Message, id: string): Message => ({
  method,
  params: params?.mode === 'url' ? { elicitationId: id, ...params } : params,
});
