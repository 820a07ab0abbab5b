import { parse } from 'yaml';
import { reviewableJson } from '../config/reviewable-json.ts';
import type { ToolDefinition } from '../mcp/protocol.ts';
import { printable } from './print/text.ts';

const LONGEST_NOTE = 72;

export interface Draft {
  /** Of the upstream and of its policy. */
  name: string;
  /** As it is to stand in the configuration. */
  upstream: Record<string, string | string[] | Record<string, string>>;
  tools: ToolDefinition[];
}

/** A policy has no way to name just such a tool: `*` matches anything, and ", " is taken for a forgotten list. */
const isNameable = ({ name }: ToolDefinition): boolean => name !== '' && !/\*|, /.test(name);

export const isGranted = (tool: ToolDefinition): boolean => tool.annotations?.readOnlyHint === true && isNameable(tool);

/** Any text as a YAML scalar on one line, in quotes only if it needs them. */
const scalar = (text: string): string =>
  /^\w[\w./-]*$/.test(text) && parse(text) === text ? text : reviewableJson(text);

const list = (texts: string[]): string => `[${texts.map(scalar).join(', ')}]`;

const patternFor = ({ name }: ToolDefinition, upstream: string): string =>
  name.includes('/') ? `${upstream}/${name}` : name;

function noteOn({ description }: ToolDefinition): string {
  const [sentence = ''] = typeof description === 'string' ? description.trim().split(/(?<=\.)\s|\n/) : [];
  const letters = [...printable(sentence)];
  return sentence && `  # ${letters.slice(0, LONGEST_NOTE).join('')}${letters.length > LONGEST_NOTE ? '…' : ''}`;
}

export function draftConfig({ name, upstream }: Draft): string {
  const entry = ([key, value]: [string, Draft['upstream'][string]]): string => {
    if (typeof value === 'string') return `${scalar(key)}: ${scalar(value)}`;
    return `${key}: ${Array.isArray(value) ? list(value) : `{ ${Object.entries(value).map(entry).join(', ')} }`}`;
  };
  return `# Run it with "toolgate serve", and point a client at http://127.0.0.1:8080/mcp.
listen: 127.0.0.1:8080

# Every caller is the one user "local", with no role. That is allowed only on loopback.
# For real users, name who issues their tokens:
#   auth: { issuer: "https://login.example.com" }
auth: none

upstreams:
  ${scalar(name)}:
${Object.entries(upstream)
  .map((pair) => `    ${entry(pair)}`)
  .join('\n')}

# Each file in this folder is one policy, served at its own path.
policies: policies/
`;
}

export function draftPolicy({ name, tools }: Draft): string {
  const [granted, others] = [tools.filter(isGranted), tools.filter((tool) => !isGranted(tool))];
  const item = (tool: ToolDefinition): string =>
    isNameable(tool)
      ? `- ${scalar(patternFor(tool, name))}${noteOn(tool)}`
      : `${scalar(tool.name)} can be granted only by a pattern.`;
  const grants = [
    granted.length > 0 ? '  tools:' : '  tools: []  # Remove the [] when you grant one below.',
    ...(granted.length > 0
      ? ['    # The server marks these as read-only. That is only its word, so look them over.']
      : []),
    ...granted.map((tool) => `    ${item(tool)}`),
    ...(others.length > 0 ? ['', '    # These may change something. Remove a "# " to grant one.'] : []),
    ...others.map((tool) => `    # ${item(tool)}`),
  ];
  const [reader, writer] = [granted, others].map((some, index) => {
    const tool = some.find(isNameable);
    return tool ? scalar(patternFor(tool, name)) : `TOOL_${index + 1}`;
  });
  return `# allow and steps grant, rules restrict, effects remember. What is not granted does not exist for the client.
upstreams: ${list([name])}

allow:
${grants.join('\n')}

# A step grants while it is current, and a conversation starts in the first.
# steps:
#   look: { purpose: Find out what there is., tools: ${reader} }
#   act: { purpose: Make the change., tools: ${writer} }
# effects:
#   - { after: ${reader}, step: act }

# Every rule that matches a call must pass.
# rules:
#   - { id: pace, tools: "*", limit: { calls: 60, per: 1m } }
#   - { tools: ${writer}, confirm: Go ahead? }
`;
}

export function draftTest({ name, tools }: Draft): string {
  const patterns = (some: ToolDefinition[]): string[] => some.filter(isNameable).map((tool) => patternFor(tool, name));
  const [granted, others] = [patterns(tools.filter(isGranted)), patterns(tools.filter((tool) => !isGranted(tool)))];
  const items = (names: string[], indent: number): string =>
    names.map((each) => `\n${' '.repeat(indent)}- ${scalar(each)}`).join('') || ' []';
  const calls = [
    ...granted.slice(0, 1).map((tool) => `\n      - { call: ${scalar(tool)} }`),
    ...others.slice(0, 1).map((tool) => `\n      - { call: ${scalar(tool)}, refused: not_granted }`),
  ];
  const never = `\n# Checked over every path through the policy's steps.\nnever:\n  - call:${items(others, 6)}\n`;
  return `# Run with "toolgate test". No server is needed: the tools come from the lock file.
policy: ${scalar(`${name}.yaml`)}

tests:
  - name: only the read-only tools are offered
    script:
      - sees:${items(granted, 10)}${calls.join('')}
${others.length > 0 ? never : ''}`;
}
