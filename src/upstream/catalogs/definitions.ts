import { createRequire } from 'node:module';
import type { Ajv } from 'ajv';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { isObject, type JsonObject, stringifyJson } from '../../mcp/json.ts';

// SDK clients reject a whole list for one entry that fails checks like these.
const text = z.string().optional();
const hint = z.boolean().optional();
const object = z.custom<JsonObject>(isObject, 'Expected an object');
const members = { properties: z.record(z.string(), object).optional(), required: z.array(z.string()).optional() };
const described = z.object({
  title: text,
  description: text,
  icons: z.array(z.object({ src: z.string() })).optional(),
  _meta: object.optional(),
});
const named = described.extend({ name: z.string().min(1) });

const SHAPES = {
  tools: named.extend({
    inputSchema: z.object({ type: z.literal('object'), ...members }),
    outputSchema: object.pipe(z.looseObject(members)).refine(compiles, 'It does not compile').optional(),
    annotations: z
      .object({ title: text, readOnlyHint: hint, destructiveHint: hint, idempotentHint: hint, openWorldHint: hint })
      .optional(),
  }),
  prompts: named.extend({
    arguments: z.array(z.object({ name: z.string(), description: text, required: hint })).optional(),
  }),
  resources: named.extend({ uri: z.string().min(1), mimeType: text }),
  templates: named.extend({ uriTemplate: z.string().min(1), mimeType: text }),
};

export type ListName = keyof typeof SHAPES;

/** What is wrong with an entry of a list, if anything. First mends it in place, where its meaning is plain. */
export function defectOf(list: ListName, entry: unknown): string | undefined {
  if (!isObject(entry)) return 'It is not an object';
  const shape = SHAPES[list];
  for (const field of Object.keys(shape.shape)) if (entry[field] === null) delete entry[field];
  if (list === 'tools') mendSchemas(entry);
  else if (list !== 'prompts') entry.name ??= entry.uri ?? entry.uriTemplate;
  const issue = shape.safeParse(entry).error?.issues[0];
  return issue && `${issue.path.join('.')}: ${issue.message}`;
}

function mendSchemas(tool: JsonObject): void {
  tool.inputSchema ??= {};
  if (isObject(tool.inputSchema)) tool.inputSchema.type ??= 'object';
  for (const schema of [tool.inputSchema, tool.outputSchema]) {
    const properties = isObject(schema) && isObject(schema.properties) ? schema.properties : {};
    // Valid JSON Schema, but not to 2025-era clients.
    for (const [name, property] of Object.entries(properties)) {
      if (typeof property === 'boolean') properties[name] = property ? {} : { not: {} };
    }
  }
}

const verdicts = new LRUCache<string, boolean>({ maxSize: 2 ** 23, sizeCalculation: (_, schema) => schema.length });
const load = createRequire(import.meta.url);

function compiles(schema: JsonObject): boolean {
  const source = stringifyJson(schema);
  const verdict = verdicts.get(source) ?? compile(source);
  verdicts.set(source, verdict);
  return verdict;
}

/** With the options of the official client. Ajv is loaded on first need, for a quick start. */
function compile(source: string): boolean {
  // An instance keeps a part of all that it has compiled, so each schema has its own.
  const ajv = new (load('ajv') as { Ajv: typeof Ajv }).Ajv({
    strict: false,
    validateSchema: false,
    logger: false,
    code: { optimize: false },
  });
  const schema: JsonObject = JSON.parse(source);
  try {
    ajv.compile(schema);
    return true;
  } catch {
    return false;
  }
}
