import { lstatSync } from 'node:fs';
import { z } from 'zod';
import { canonicalJson, isObject, parseJson } from '../mcp/json.ts';
import type { ToolDefinition } from '../mcp/protocol.ts';
import { readYaml } from '../yaml/read.ts';
import { reviewableJson } from './reviewable-json.ts';
import { createSnapshot, type Parsed, parseFile } from './snapshot.ts';

export const LOCK_FILE = 'toolgate.lock.yaml';

const FORMAT = 1;
const PINNED = ['name', 'title', 'description', 'inputSchema', 'outputSchema', 'annotations'];
const HEADING = '# Written by `toolgate lock`. A tool that is not here, or differs from what is here, is withheld.';

/** The tool definitions that a person has reviewed. */
export interface Lock {
  upstreams: string[];
  /** Whether the tool is pinned just as it is now, whatever the order of its keys. */
  admits(upstream: string, tool: ToolDefinition): boolean;
  /** The pinned fields of an upstream's tools, ordered by name. */
  tools(upstream: string): ToolDefinition[];
}

const pinnedPart = (tool: ToolDefinition) =>
  Object.fromEntries(PINNED.filter((key) => tool[key] !== undefined).map((key) => [key, tool[key]])) as ToolDefinition;

export function createLock(catalogs: Iterable<[upstream: string, tools: ToolDefinition[]]>): Lock {
  const pins = new Map<string, Map<string, ToolDefinition>>();
  for (const [upstream, tools] of catalogs) {
    const sorted = tools.map(pinnedPart).sort((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
    pins.set(upstream, new Map(sorted.map((tool) => [canonicalJson(tool), tool])));
  }
  return {
    upstreams: [...pins.keys()].sort(),
    admits: (upstream, tool) => pins.get(upstream)?.has(canonicalJson(pinnedPart(tool))) ?? false,
    tools: (upstream) => [...(pins.get(upstream)?.values() ?? [])],
  };
}

// Each definition is JSON in a block of text: YAML would change some values, and takes seconds over a large catalog.
const definition = z.string('Write each tool as JSON text, or run "toolgate lock"').transform((text, context) => {
  const tool = parseDefinition(text);
  if (!tool) context.addIssue('This is not the JSON of a tool. Run "toolgate lock" to write the file again');
  return tool ?? z.NEVER;
});

function parseDefinition(text: string): ToolDefinition | undefined {
  try {
    const tool = parseJson(text);
    return isObject(tool) && typeof tool.name === 'string' ? (tool as ToolDefinition) : undefined;
  } catch {
    return undefined;
  }
}

const lockSchema = z
  .strictObject({
    version: z.literal(FORMAT, `This Toolgate reads lock files of version ${FORMAT}`),
    upstreams: z.record(z.string(), z.array(definition)),
  })
  .transform(({ upstreams }) => createLock(Object.entries(upstreams)));

export const parseLock = (text: string, file: string): Parsed<Lock> => readYaml(text, file, lockSchema);

/** Neither a value nor a problem if there is no such file. A link that leads nowhere is a problem. */
export function readLock(file: string, snapshot = createSnapshot()): Parsed<Lock> {
  const present = snapshot.observe(() => {
    try {
      return lstatSync(file, { throwIfNoEntry: false }) !== undefined;
    } catch {
      return true;
    }
  });
  return present ? parseFile(snapshot, file, (text) => parseLock(text, file)) : { problems: [] };
}

/** The text of the lock file: the same for the same definitions. */
export function formatLock(lock: Lock): string {
  const upstreams = lock.upstreams.map((upstream) => {
    const tools = lock.tools(upstream).map((tool) => `\n    - |\n${reviewableJson(tool).replace(/^/gm, '      ')}`);
    return `\n  ${JSON.stringify(upstream)}:${tools.join('') || ' []'}`;
  });
  return `${HEADING}\nversion: ${FORMAT}\nupstreams:${upstreams.join('') || ' {}'}\n`;
}
