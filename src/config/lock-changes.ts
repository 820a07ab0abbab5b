import { structuredPatch } from 'diff';
import type { ToolDefinition } from '../mcp/protocol.ts';
import type { Lock } from './lock.ts';
import { reviewableJson } from './reviewable-json.ts';

export interface LockChange {
  upstream: string;
  tool: string;
  change: 'added' | 'changed' | 'removed';
  /** The lines of the definition that differ, each after `+` or `-`, with some around them after a space. */
  diff: string[];
}

/** The text of each tool, by name. A catalog that has a name twice gives both definitions. */
function textsByName(tools: ToolDefinition[]): Map<string, string> {
  const texts = new Map<string, string>();
  for (const tool of tools) texts.set(tool.name, `${texts.get(tool.name) ?? ''}${reviewableJson(tool)}\n`);
  return texts;
}

/** How `after` differs from `before`, by upstream and tool. */
export function lockChanges(before: Lock, after: Lock): LockChange[] {
  return [...new Set([...before.upstreams, ...after.upstreams])].sort().flatMap((upstream) => {
    const was = textsByName(before.tools(upstream));
    const is = textsByName(after.tools(upstream));
    return [...new Set([...was.keys(), ...is.keys()])]
      .filter((tool) => was.get(tool) !== is.get(tool))
      .sort()
      .map((tool): LockChange => {
        const { hunks } = structuredPatch('', '', was.get(tool) ?? '', is.get(tool) ?? '', '', '', { context: 2 });
        const change = !was.has(tool) ? 'added' : is.has(tool) ? 'changed' : 'removed';
        return { upstream, tool, change, diff: hunks.flatMap(({ lines }) => lines) };
      });
  });
}
